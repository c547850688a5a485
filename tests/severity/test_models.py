"""What every model must do, and what only some do."""

import json
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from crashcast.severity import fit, load
from severity.cumulative import level_chances
from severity.draws import PRIMES, SKIPPED, halton
from severity.models import MODELS
from severity.partial_odds import empirical_logits
from severity.rows import Rows
from tests.severity.tables import FORMULA, crashes, segments

every_model = pytest.mark.parametrize("model", MODELS)


@cache
def example(model):
    if "poisson" in model:
        table = segments()
        return table, fit(table, "injury + damage ~ urban", model, exposure="miles", bootstrap=20)
    options = {"mixed-logit": {"random": "2:speed", "draws": 40}, "partial-odds": {"free": "truck"}}
    return crashes(), fit(crashes(), FORMULA, model, **options.get(model, {}))


@every_model
def test_saving_and_loading_change_nothing(model, tmp_path):
    table, fitted = example(model)
    fitted.save(tmp_path / "model.json")
    assert json.loads((tmp_path / "model.json").read_text())["format_version"] == 1
    loaded = load(tmp_path / "model.json")
    assert json.dumps(loaded.summary(), allow_nan=False) == json.dumps(fitted.summary())
    assert (loaded.predict(table) == fitted.predict(table)).all()


@every_model
def test_a_row_is_predicted_alike_alone_and_without_its_outcome(model):
    table, fitted = example(model)
    together = fitted.predict(table)
    for row in (0, 700):
        alone = table.iloc[[row]].drop(columns=fitted.outcomes)
        assert fitted.predict(alone)[0] == pytest.approx(together[row], rel=1e-12)


@every_model
def test_predictions_add_up_to_what_was_seen(model):
    table, fitted = example(model)
    counts = "poisson" in model
    seen = table[fitted.outcomes].sum() if counts else np.bincount(table.severity)
    assert fitted.predict(table).sum(axis=0) == pytest.approx(np.array(seen), rel=0.02)
    if model != "bayes-net":
        again = fitted.log_chances(Rows.of(table, [])).sum()
        assert again == pytest.approx(fitted.log_likelihood, abs=0.5 * ("mixed" in model) + 1e-6)


def test_any_kind_of_table_gives_the_same_fit(tmp_path):
    table, fitted = example("ordered-logit")
    table.to_parquet(tmp_path / "t.parquet")
    table.to_excel(tmp_path / "t.xlsx", index=False, startrow=2)
    shouted = table.rename(columns=str.upper).assign(TRUCK=table.truck == 1)
    shouted.loc[::2, "WEATHER"] = shouted.WEATHER.str.title()
    text = shouted.to_csv(sep=";", decimal=",", index=False)
    (tmp_path / "t.csv").write_text(f"Crashes, by year\n\n{text}\n;;;;\n", "utf-16")
    frames = (table.to_dict("list"), pl.from_pandas(table), table.sample(frac=1, random_state=0))
    for source in (*tmp_path.iterdir(), *frames):
        assert fit(source, FORMULA, "ordered-logit").coefficients == pytest.approx(
            fitted.coefficients
        )


@pytest.mark.parametrize(
    "terms",
    [
        "speed * weather",
        "truck + speed:weather",
        "C(year) + np.log(speed) + I(speed > 50)",
        "(speed + truck + weather) ** 2",
        "year + I(year ** 2)",
        "weather / truck + I((weather == 'fog') & (speed < 30))",
    ],
)
def test_formulas_mean_what_they_do_in_statsmodels(terms):
    table = crashes()
    centred = table.assign(year=table.year - 2022)
    theirs = smf.mnlogit(f"severity ~ {terms}", centred).fit(disp=False)
    own = fit(table, f"severity ~ {terms}", "multinomial")
    assert (own.parameters, own.log_likelihood) == (theirs.params.size, pytest.approx(theirs.llf))


def test_marginal_effects_are_statsmodels():
    table = crashes()
    theirs = smf.mnlogit("severity ~ speed + truck", table).fit(disp=False)
    own = fit(table, "severity ~ speed + truck", "multinomial").marginal_effects
    assert own["speed"] == pytest.approx(theirs.get_margeff().margeff[0], rel=1e-4)
    change = theirs.predict(table.assign(truck=1)) - theirs.predict(table.assign(truck=0))
    assert own["truck"] == pytest.approx(change.mean().tolist())


def test_a_column_moves_in_all_its_terms_at_once():
    table = crashes()
    fitted = fit(table, "severity ~ speed * weather + I(speed**2)", "ordered-probit")
    faster = fitted.predict(table.assign(speed=table.speed + 0.01)) - fitted.predict(table)
    assert fitted.marginal_effects["speed"] == pytest.approx(faster.mean(0) / 0.01, rel=1e-2)
    fog, clear = (fitted.predict(table.assign(weather=each)) for each in ("fog", "clear"))
    assert fitted.marginal_effects["weather[fog]"] == pytest.approx((fog - clear).mean(axis=0))


def test_where_there_is_no_derivative_the_effect_is_of_a_whole_unit():
    table = crashes().assign(speed=lambda t: (t.speed - 20).clip(0))
    fitted = fit(table, "severity ~ sqrt(speed)", "ordered-logit")
    faster = fitted.predict(table.assign(speed=table.speed + 1)) - fitted.predict(table)
    assert fitted.marginal_effects == {"speed + 1": pytest.approx(faster.mean(axis=0))}


def test_coefficients_may_be_shared_or_left_out():
    table = crashes()
    fitted = fit(
        table, FORMULA, "multinomial", shared="truck", omit=["1:weather", "2:weather[fog]"]
    )
    assert list(fitted.coefficients) == [
        *("1:(Intercept)", "1:speed", "1,2:truck"),
        *("2:(Intercept)", "2:speed", "2:weather[rain]"),
    ]
    # At the top, each coefficient's column is as often predicted as seen.
    surprise = np.eye(3)[table.severity] - fitted.predict(table)
    assert table.truck @ surprise[:, 1:].sum(axis=1) == pytest.approx(0, abs=1e-5)
    assert (table.weather == "rain") @ surprise[:, 2] == pytest.approx(0, abs=1e-5)
    assert abs((table.weather == "rain") @ surprise[:, 1]) > 1


@given(st.integers(0, 2**32), st.sampled_from(["logit", "probit"]))
def test_no_chance_is_negative_however_the_cuts_cross(seed, link):
    random = np.random.default_rng(seed)
    chances = level_chances(random.normal(0, 3, (4, 3)), random.normal(0, 50, (50, 2)), link)
    assert chances.min() >= 0
    assert chances.sum(axis=1) == pytest.approx(1)


def test_the_wald_test_frees_only_what_is_not_proportional():
    table = crashes(6000)
    table.loc[(table.truck == 1) & (table.severity == 1) & (table.index % 2 == 0), "severity"] = 2
    fitted = fit(table, FORMULA, "partial-odds", alpha=0.001)
    assert [name for name in fitted.coefficients if ":" in name] == ["0|1:truck", "1|2:truck"]
    logits = empirical_logits(fitted, Rows.of(table, []))
    lorries = table.severity[table.truck == 1]
    odds = ((lorries > 1).sum() + 0.5) / ((lorries <= 1).sum() + 0.5)
    assert logits["truck"]["logits"]["1|2"][1] == pytest.approx(np.log(odds))
    assert logits["weather"]["at"] == ["clear", "fog", "rain"]


def test_where_odds_are_proportional_the_wald_tests_p_values_are_uniform():
    fits = [fit(crashes(800, seed), FORMULA, "partial-odds") for seed in range(100)]
    values = [test["p"] for each in fits for test in each.parallel_tests.values()]
    assert stats.kstest(values, "uniform").pvalue > 0.01


@settings(max_examples=30)
@given(st.integers(0, len(PRIMES) - 1), st.integers(0, 10**8), st.integers(1, 20))
def test_halton_points_are_digits_in_reverse(dimension, first, count):
    base = PRIMES[dimension]
    digits = (
        np.base_repr(n + SKIPPED, base) if base < 37 else "" for n in range(first, first + count)
    )
    expected = [int(each[::-1], base) / base ** len(each) for each in digits if each]
    assert halton(dimension, first, first + count).tolist()[: len(expected)] == pytest.approx(
        expected
    )


def test_mixed_logit_recovers_known_spreads():
    random = np.random.default_rng(1)
    a, b = random.normal(0, 1.5, (2, rows := 12_000))
    shared = (1 + random.normal(0, 1.2, rows)) * a
    worst = 0.3 + shared + (-1 + random.uniform(-2, 2, rows)) * b
    utilities = np.c_[np.zeros(rows), shared + 0.5 * b, worst] + random.gumbel(size=(rows, 3))
    table = {"y": utilities.argmax(axis=1), "a": a, "b": b}
    fitted = fit(
        table, "y ~ a + b", "mixed-logit", shared="a", random=["a", "2:b=uniform"], draws=100
    )
    for name, truth in {"1,2:a": 1, "sd.1,2:a": 1.2, "2:b": -1, "spread.2:b": 2}.items():
        assert (error := fitted.standard_errors[name]) < 0.15
        assert fitted.coefficients[name] == pytest.approx(truth, abs=3 * error)
    chosen = fit(table, "y ~ a + b", "mixed-logit", shared="a", draws=10).random
    assert list(chosen) == ["1,2:a", "2:b"]


def test_paired_counts_recover_known_rates_within_their_errors():
    fitted = fit(segments(4000), "injury + damage ~ urban", "bivariate-poisson", exposure="miles")
    for name, truth in zip(fitted.coefficients, [-1, 0.5, 0.2, -0.3, np.log(0.3)], strict=True):
        assert (error := fitted.standard_errors[name]) < 0.08
        assert fitted.coefficients[name] == pytest.approx(truth, abs=3 * error)


def test_bootstrap_errors_are_statsmodels_robust_ones():
    table = segments()
    theirs = smf.poisson("injury ~ urban", table).fit(disp=False, cov_type="HC0").bse.tolist()
    own = fit(table, "injury + damage ~ urban", "double-poisson", bootstrap=600).standard_errors
    assert list(own.values())[:2] == pytest.approx(theirs, rel=0.1)


def test_counts_that_shun_each_other_share_nothing():
    table = pd.DataFrame({"a": [0, 3, 1, 0, 2] * 40, "b": [2, 0, 1, 4, 0] * 40})
    plain, joint = (fit(table, "a + b ~ 1", m) for m in ("double-poisson", "bivariate-poisson"))
    assert joint.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-4)
    assert "all but zero" in joint.notes[0]
