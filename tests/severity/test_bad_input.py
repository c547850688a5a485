import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crashcast import BadInput
from crashcast.severity import fit, load
from severity import newton
from severity.models import MODELS
from tests.severity.tables import FORMULA, crashes, segments
from tests.support import ROOT

REGRESSIONS = ["ordered-probit", "ordered-logit", "partial-odds", "multinomial", "mixed-logit"]


@pytest.mark.parametrize("model", REGRESSIONS)
@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (lambda t: (t.severity == 2) & (t.index < 30), "perfect separation: .* with .*extra"),
        (lambda t: t.severity * 10 + t.index % 3, "perfect separation: .* with .*extra"),
        (lambda t: 3 * t.speed - t.truck + 7, "extra is collinear with speed, truck; leave one"),
        (lambda t: t.weather != "clear", r"collinear with weather\[fog\], weather\[rain\];"),
        (5, "extra never varies"),
        (lambda t: t.speed.mask(t.index.isin([4, 9])), r"row 5: extra is blank.*\(one of 2 such"),
    ],
)
def test_a_column_that_cannot_be_fitted_is_named(model, extra, message):
    with pytest.raises(BadInput, match=message):
        fit(crashes().assign(extra=extra), f"{FORMULA} + extra", model)


def test_separation_is_found_among_many_rows():
    table = crashes(200_000)
    table["rare"] = table.index == table.severity.idxmax()
    with pytest.raises(BadInput, match="with rare, which"):
        fit(table, f"{FORMULA} + rare", "ordered-logit")


def test_an_outlier_or_a_large_unit_is_not_separation():
    table = crashes()
    plain = fit(table, FORMULA, "ordered-logit").coefficients["speed"]
    large = fit(table.assign(speed=table.speed * 1e9 + 1e12), FORMULA, "ordered-logit")
    assert large.coefficients["speed"] == pytest.approx(plain / 1e9)
    table.loc[table.severity.idxmax(), "speed"] = 1e5
    assert fit(table, FORMULA, "ordered-logit").coefficients["speed"] == pytest.approx(
        plain, rel=0.01
    )


def test_a_fit_that_does_not_converge_says_so(monkeypatch):
    monkeypatch.setattr(newton, "MAX_STEPS", 2)
    with pytest.raises(BadInput, match=r"did not converge: .*speed"):
        fit(crashes(), FORMULA, "ordered-probit")


def test_a_level_that_never_occurs_is_named():
    table = crashes()
    with pytest.raises(BadInput, match="level '3' of severity never occurs"):
        fit(table, FORMULA, "ordered-logit", levels=[0, 1, 2, 3])
    fitted = fit(table.replace({"severity": {2: 99}}), FORMULA, "ordered-logit")
    (note,) = fitted.notes
    assert "between 1 and 99" in note
    assert "code for unknown" in note


@pytest.mark.parametrize(
    "names",
    [["O", "B", "K"], ["None", "Slight", "Fatal"], ["pdo", "Possible Injury", "serious_injury"]],
)
def test_words_of_severity_are_put_in_order(names):
    table = crashes()
    fitted = fit(table.assign(severity=np.take(names, table.severity)), FORMULA, "ordered-logit")
    assert fitted.levels == names
    assert fitted.log_likelihood == pytest.approx(
        fit(table, FORMULA, "ordered-logit").log_likelihood
    )


def test_other_words_need_their_order_given():
    table, names = crashes(), ["low", "medium", "high"]
    table["severity"] = np.take(names, table.severity)
    with pytest.raises(BadInput, match="order of severity's levels is unknown"):
        fit(table, FORMULA, "ordered-logit")
    typed = table.assign(severity=pd.Categorical(table.severity, names, ordered=True))
    assert fit(typed, FORMULA, "ordered-logit").levels == names
    assert fit(table, FORMULA, "ordered-logit", levels=names).levels == names


def test_blank_rows_are_left_out_only_when_asked_and_are_counted():
    table = crashes()
    holed = table.assign(weather=table.weather.mask(table.index < 7, "N/A"))
    fitted = fit(holed, FORMULA, "multinomial", drop_blank=True)
    assert (fitted.rows, fitted.rows_left_out) == (1493, 7)
    assert fitted.coefficients == pytest.approx(fit(table[7:], FORMULA, "multinomial").coefficients)


@pytest.mark.parametrize("model", ["ordered-logit", "bayes-net"])
def test_an_unseen_category_is_named(model):
    fitted = fit(crashes(), FORMULA, model)
    rows = {"speed": [50, 50], "truck": [0, 0], "weather": ["RAIN", "snow"]}
    with pytest.raises(BadInput, match="row 2: weather 'snow' is unseen: the model knows only 'cl"):
        fitted.predict(rows)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        (lambda s: s.astype(str).mask(s.index == 3, "fast"), "line 5: speed 'fast' is not a plain"),
        (lambda s: s.astype(str).mask(s.index == 3, "None"), "line 5: speed is not a finite"),
        (lambda s: s.astype(str).mask(s.index == 3, " NULL"), "line 5: speed is blank"),
        (lambda s: s.astype(str) + " mph", "line 2: speed .* is not a plain number"),
        (lambda s: (s * 100).map("{:,.0f}".format), "thousands or a fraction: .* --decimal"),
        (lambda s: s.mask(s.index == 0, np.inf), "line 2: speed is not a finite number"),
    ],
)
def test_numbers_never_pass_for_categories(written, message, tmp_path):
    table = crashes()
    table.assign(speed=written(table.speed)).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(BadInput, match=message):
        fit(tmp_path / "t.csv", FORMULA, "ordered-logit")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("speed + truck", {}, "is not like 'severity ~ a \\+ b'"),
        ("severity ~ speed +", {}, "formula: "),
        ("severity ~ sped", {}, "no column sped; it has 'speed'"),
        ("severity ~ speed - 1", {}, "every model has its constants"),
        ("severity ~ speed + log(Severity + 1)", {}, "severity is on both sides"),
        ("severity ~ log(truck)", {}, r"row \d+: log\(truck\) has no finite value"),
        ("severity ~ I(weather == 'snow')", {}, "weather is never 'snow'"),
        ("severity ~ C(speed)", {}, "speed takes the model past 300 columns"),
        ("severity ~ " + "*".join(f"x{n}" for n in range(40)), {}, "limit of 10,000 terms"),
        ("severity ~ (a + b + c) ** 99", {}, "limit of 10,000 terms"),
        ("severity ~ I(speed > 30 & truck)", {}, "put each comparison in brackets"),
        ("severity ~ as.factor(year)", {}, r"not understood.*C\(column\)"),
        ("severity ~ .", {}, "name the columns"),
        ("speed ~ truck", {}, "speed needs 2 to 12 different levels"),
        (FORMULA, {"omit": "0:truck"}, "names the base level"),
        (FORMULA, {"shared": "lorry"}, "'lorry' is not among the formula's terms: speed, truck"),
        (FORMULA, {"free": "truck"}, "--free does not apply to multinomial"),
        (FORMULA, {"drawz": 5}, "--drawz: unknown key"),
    ],
    ids=lambda each: str(each)[:30],
)
def test_a_wrong_formula_or_option_is_explained(formula, options, message):
    with pytest.raises(BadInput, match=message):
        fit(crashes(), formula, "multinomial", **options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"injury": 1.5}, "row 1: injury is not a whole number"),
        ({"injury": 0}, "injury is 0 in every row"),
        ({"injury": lambda t: t.injury * t.urban}, "perfect separation: .* injury:urban"),
        ({"miles": 0}, "miles, the exposure, is not above 0"),
    ],
)
def test_counts_that_cannot_be_fitted_are_named(change, message):
    with pytest.raises(BadInput, match=message):
        fit(
            segments().assign(**change),
            "injury + damage ~ urban",
            "inflated-poisson",
            exposure="miles",
        )


CODE = [
    "__import__('pathlib').Path('ran').touch()",
    "I(open('ran', 'w'))",
    "I([open('ran', 'w') for _ in speed])",
    "np.save('ran', speed)",
    "C(weather, open('ran', 'w'))",
    "log(speed).tofile('ran')",
]


@pytest.mark.parametrize("code", CODE)
def test_no_code_runs_from_a_formula_a_saved_model_or_a_table(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = crashes()
    with pytest.raises(BadInput, match="formula: "):
        fit(table, f"severity ~ {code}", "ordered-logit")
    saved = fit(table, FORMULA, "ordered-logit").model_dump_json()
    (tmp_path / "m.json").write_text(saved.replace('"`speed`"', json.dumps(code)))
    with pytest.raises(BadInput, match="A formula runs no code"):
        load("m.json").predict(table)
    worded = table.replace({"weather": {"fog": code}}).rename(columns={"speed": code})
    fitted = fit(worded, "severity ~ weather", "ordered-logit")
    assert code in fitted.design.variables["`weather`"]
    assert not list(tmp_path.glob("ran*"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "format 2, but this crashcast reads up to 1"),
        ({"model": "oracle"}, "damaged severity model: model"),
        ({"equations": [[]]}, "damaged severity model: its equations do not fit"),
        ({"counts": [1]}, "damaged severity model"),
    ],
)
def test_a_damaged_model_is_refused(change, message, tmp_path):
    saved = fit(crashes(), FORMULA, "ordered-logit").model_dump() | change
    (tmp_path / "m.json").write_text(json.dumps(saved))
    with pytest.raises(BadInput, match=message):
        load(tmp_path / "m.json")


def test_the_detectors_model_is_not_one_of_severity():
    with pytest.raises(BadInput, match="not a crashcast severity model"):
        load(ROOT / "tests" / "stored" / "format-2" / "model.json")


@settings(max_examples=150)
@given(st.sampled_from(list(MODELS)), st.integers(1, 40), st.integers(0, 2**32))
def test_any_small_table_gives_a_whole_fit_or_a_message(model, rows, seed):
    random = np.random.default_rng(seed)
    table = {name: random.poisson(random.uniform(0, 2), rows) for name in "abcd"}
    counts = "poisson" in model
    options = {"bootstrap": 3} if counts else {"draws": 10} if "mixed" in model else {}
    try:
        fitted = fit(table, "a + b ~ c" if counts else "a ~ b + C(c)", model, **options)
    except BadInput:
        return
    assert json.dumps(fitted.summary(), allow_nan=False)
    assert (fitted.predict(table) >= 0).all()


def test_numbers_that_stand_for_categories_are_categories():
    table = crashes()
    typed = fit(table.astype({"year": "category"}), "severity ~ year", "ordered-logit")
    assert list(typed.coefficients)[2:] == [f"year[{year}]" for year in range(2021, 2025)]
    with pytest.raises(BadInput, match="row 1: truck '9' is unseen"):
        fit(table, "severity ~ truck", "bayes-net").predict({"truck": [9]})


def test_an_accent_is_the_same_however_it_was_typed():
    table = crashes().replace({"weather": {"fog": "n\xe9voa"}})
    table.loc[::2, "weather"] = table.weather.str.normalize("NFD")
    assert fit(table, "severity ~ weather", "ordered-logit").parameters == 4


def test_none_is_never_dropped_as_a_blank(tmp_path):
    table = crashes()
    table.assign(severity=np.take(["None", "1", "2"], table.severity)).to_csv(
        path := tmp_path / "t.csv"
    )
    fitted = fit(path, FORMULA, "ordered-logit", levels="None, 1, 2", drop_blank=True)
    assert fitted.counts == np.bincount(table.severity).tolist()


@pytest.mark.parametrize(
    "levels",
    [
        ["No injury", "Minor injury", "Injury"],
        ["C", "B", "A"],
        pd.Categorical(["O", "B", "K"], ordered=True),
    ],
)
def test_an_order_in_doubt_is_asked_for(levels):
    table = crashes()
    table["severity"] = pd.Series(levels)[table.severity].array
    with pytest.raises(BadInput, match="--levels"):
        fit(table, FORMULA, "ordered-logit")


def test_a_frame_may_hold_what_pandas_makes():
    table = crashes()
    table["band"] = pd.cut(table.speed, [0, 40, 100])
    table["wait"] = pd.to_timedelta(table.truck * 10, "s")
    table["code"] = table.weather.map({"clear": "1.1", "fog": "1.10", "rain": "A"})
    table["junk"] = [1, "a", None] * 500
    own = fit(table, "severity ~ band + wait + C(code)", "ordered-logit").coefficients
    plain = fit(table, "severity ~ I(speed > 40) + truck + weather", "ordered-logit").coefficients
    assert list(own)[2:] == ["band[(40, 100]]", "wait", "code[1.10]", "code[A]"]
    assert np.multiply(list(own.values()), [1, 1, 1, 10, 1, 1]) == pytest.approx([*plain.values()])
