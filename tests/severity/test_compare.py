import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from crashcast import BadInput
from crashcast.severity import compare, fit
from tests.severity.tables import FORMULA, crashes, segments


def test_every_figure_is_of_a_model_that_never_saw_the_held_out_years():
    table, models = crashes(3000), ["ordered-logit", "partial-odds", "multinomial"]
    found = compare(table, FORMULA, models, period="year", since=2024, free="truck")
    early, late = table[table.year < 2024], table[table.year == 2024]
    fitted, own = fit(early, FORMULA, "ordered-logit"), found["models"]["ordered-logit"]
    chances, hurt = fitted.predict(late), late.severity > 0
    assert (found["rows_fitted"], found["rows_held_out"]) == (len(early), len(late))
    assert own["bic"] == pytest.approx(fitted.summary()["bic"])
    assert own["aicc"] == pytest.approx(own["aic"] + 2 * 6 * 7 / (len(early) - 7))
    loss = metrics.log_loss(late.severity, chances, normalize=False)
    assert own["held_out_log_likelihood"] == pytest.approx(-loss)
    assert (
        own["success_table"] == metrics.confusion_matrix(late.severity, chances.argmax(1)).tolist()
    )
    assert own["roc_area"] == pytest.approx(metrics.roc_auc_score(hurt, -chances[:, 0]))
    mape = metrics.mean_absolute_percentage_error(np.bincount(late.severity), chances.sum(axis=0))
    assert own["mape"] == pytest.approx(mape)
    rest, severe = metrics.recall_score(hurt, chances[:, 0] < 0.5, average=None)
    expected = {"sensitivity": severe, "specificity": rest, "hmss": 2 / (1 / rest + 1 / severe)}
    assert own["likelier"] == pytest.approx(expected)
    nested = [(each["smaller"], each["larger"], each["df"]) for each in found["likelihood_ratios"]]
    assert nested[2:] == [("constants", "multinomial", 8), ("ordered-logit", "partial-odds", 1)]
    assert len(found["two_proportions"]) == 6


def test_with_nothing_to_learn_no_model_is_found_to_have_skill():
    table = crashes()
    table["severity"] = np.random.default_rng(0).permutation(table.severity)
    models = compare(table, FORMULA, draws=20)["models"]
    assert len(models) > 7
    assert models["constants"]["roc_area"] == 0.5
    assert all(each["gain"]["value"] <= 2 * each["gain"]["error"] for each in models.values())


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y %H:%M", "%d %b %Y"])
def test_a_period_may_be_of_dates(spelling):
    days = pd.date_range("2020-01-01", periods=1500)
    table = crashes().assign(day=days.strftime(spelling))
    found = compare(table, FORMULA, ["ordered-logit"], period="day", since="2023-03-05")
    assert found["rows_held_out"] == (days >= "2023-03-05").sum()


def test_a_model_that_fails_is_reported_beside_the_rest():
    table = crashes()
    table["rare"] = (table.severity < 2) & (table.index < 100)
    found = compare(table, f"{FORMULA} + rare", ["ordered-logit", "multinomial"])
    assert list(found["models"]) == ["constants", "ordered-logit"]
    assert "perfect separation" in found["failures"]["multinomial"]


def test_a_level_that_only_the_held_out_rows_have_is_refused():
    table = crashes()
    with pytest.raises(BadInput, match="level '2' of severity never occurs in the rows to fit"):
        compare(
            table[(table.severity < 2) | (table.year > 2023)], FORMULA, period="year", since=2024
        )


def test_paired_counts_are_compared_too():
    found = compare(segments(), "injury + damage ~ urban", exposure="miles", folds=3)
    gains = {name: each["gain"]["value"] for name, each in found["models"].items()}
    assert gains["bivariate-poisson"] > gains["double-poisson"] > 0
    shared, inflated = (each["p"] for each in found["likelihood_ratios"][-2:])
    assert shared < 0.001 < inflated


def test_a_new_category_is_counted_and_a_network_needs_no_interactions():
    table = crashes()
    table.loc[table.year.idxmax(), "weather"] = "snow"
    found = compare(table, "severity ~ speed * weather", "bayes-net", period="year", since=2024)
    assert (found["rows_held_out"], found["failures"]) == ((table.year == 2024).sum() - 1, {})
    assert found["notes"][0].endswith("such as 'snow': 1.")
