"""`crashcast severity`, as an analyst runs it."""

import json

import pandas as pd
import pytest

from crashcast.severity import fit, load, write_fit
from tests.severity.tables import FORMULA, crashes, real_file
from tests.support import ROOT, browse, crashcast

HOSTILE = "=<img src=x onerror=alert(1)> $\\nope$"


def severity(*arguments, cwd):
    result = crashcast("severity", *arguments, cwd=cwd)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@pytest.fixture
def folder(tmp_path):
    table = crashes().replace({"weather": {"fog": HOSTILE}}).assign(grade=-2.5)
    table.loc[3, "speed"] = None
    table.to_csv(tmp_path / "t.csv", index=False)
    return tmp_path


def test_fit_prints_the_contracts_json(tmp_path):
    formula = "severity ~ train_speed + vehicle_speed + truck + age_over_70 + female"
    formula += " + day + dusk + stalled"
    arguments = (real_file("fra"), "--model", "ordered-probit", "--formula", formula, "--json")
    found = json.loads(severity("fit", *arguments, cwd=tmp_path))
    figures = [found[key] for key in ("log_likelihood", "aic", "bic")]
    assert figures == pytest.approx([-4029.8976, 8079.7951, 8146.0843], abs=1e-3)
    assert found["coefficients"]["truck"] == pytest.approx(-0.23835, abs=1e-5)


def test_a_model_is_fitted_saved_reported_and_used(folder):
    command = ("fit", "t.csv", "--model", "partial-odds", "--formula", FORMULA, "--free", "weather")
    refused = crashcast("severity", *command, cwd=folder)
    assert (
        refused.stderr
        == "crashcast: t.csv, line 5: speed is blank; fill it in, or use --drop-blank\n"
    )
    printed = severity(*command, "--drop-blank", "--out", "m.json", "--report", "r", cwd=folder)
    assert "Rows left out for a blank cell: 1." in printed
    assert severity("summary", "m.json", cwd=folder) == printed
    page = browse(folder / "r" / "report.html")
    assert (page.count("<img"), "Empirical logits" in page) == (1, True)

    severity("predict", "t.csv", "--model", "m.json", "--out", "p.csv", "--drop-blank", cwd=folder)
    written, given = (pd.read_csv(folder / name) for name in ("p.csv", "t.csv"))
    assert written[given.columns].equals(given.replace({HOSTILE: f"'{HOSTILE}"}))
    chances = written.filter(like="chance_")
    assert chances.iloc[3].isna().all()
    assert chances.dropna().values == pytest.approx(load(folder / "m.json").predict(given.dropna()))


def test_predictions_are_written_in_the_tables_own_dialect(tmp_path):
    (table := crashes()).to_csv(tmp_path / "t.csv", sep=";", decimal=",", index=False)
    (fitted := fit(table, FORMULA, "multinomial")).save(tmp_path / "m.json")
    severity("predict", "t.csv", "--model", "m.json", "--out", "p.csv", cwd=tmp_path)
    written = pd.read_csv(tmp_path / "p.csv", sep=";", decimal=",")
    assert written[table.columns].equals(table)
    assert written.filter(like="chance_").values == pytest.approx(fitted.predict(table))


def test_a_network_is_drawn_and_asked(folder):
    network = fit(folder / "t.csv", FORMULA, "bayes-net", drop_blank=True, score="aic")
    network.save(folder / "n.json")
    write_fit(network, folder / "t.csv", folder / "r")
    assert browse(folder / "r" / "report.html").count("<img") == 1
    found = json.loads(severity("infer", "n.json", "--given", "speed=75", "--json", cwd=folder))
    assert found["chances"] == network.infer({"speed": 75})
    assert found["explanation"]["states"]["speed"].startswith("over")


def test_compare_writes_its_report(folder):
    split = ("--period", "year", "--from", "2024", "--drop-blank", "--draws", "20")
    printed = severity("compare", "t.csv", "--formula", FORMULA, *split, "--out", "r", cwd=folder)
    assert "clearly better than the plain shares" in printed.splitlines()[0]
    summary = json.loads((folder / "r" / "summary.json").read_text())
    assert len(summary["models"]) + len(summary["failures"]) == 9
    page = browse(folder / "r" / "report.html")
    assert page.count("<img") == 2
    assert "Prediction success: bayes-net bde" in page


def test_styles_are_joined_to_a_table_of_counts(tmp_path):
    (tmp_path / "counts.csv").write_text("Vehicle,crashes\n422,1\n389,0\n7,2\n")
    trips = real_file("ngsim_us101_sample")
    printed = severity("styles", trips, "--join", "counts.csv", "--out", "s.csv", cwd=tmp_path)
    assert "1 match no trip" in printed
    assert pd.read_csv(tmp_path / "s.csv")["style"].fillna("").tolist() == ["C", "A", ""]


@pytest.mark.parametrize(
    "stored", sorted(ROOT.glob("tests/stored/severity-*/*.model.json")), ids=lambda p: p.name
)
def test_a_stored_model_predicts_as_it_did(stored):
    expected = json.loads((stored.parent / "expected.json").read_text())
    predicted = load(stored).predict(expected["row"])
    assert predicted[0] == pytest.approx(expected[stored.name], rel=1e-9)
