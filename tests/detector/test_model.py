import json
import pickle
import tomllib

import pytest

from detector.model import Model
from detector.settings import Settings, load_settings
from feeds.errors import BadInput
from tests.support import ROOT


def test_a_saved_model_is_plain_data_and_loads_whole(model, model_file):
    assert json.loads(model_file.read_text())["format_version"] == 2
    assert Model.load(model_file).model_dump() == model.model_dump()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda m: m.update(format_version=3), "format 3, but this crashcast reads up to 2"),
        (lambda m: m.pop("format_version"), "not a crashcast model"),
        (lambda m: m["thresholds"].pop("qda"), "damaged"),
        (lambda m: m["predictors"]["qda"]["classifier"].update(mean=[[0], [0]]), "damaged"),
        (lambda m: m["predictors"]["qda"].update(scale=[0] * 6), "damaged"),
        (lambda m: m["predictors"]["online"].update(columns=["rain"] * 6), "damaged"),
        (lambda m: m["predictors"]["kmeans"]["classifier"].update(calm={}), "damaged"),
        (lambda m: m["hazards"]["risk"]["weights"].update(slow=-1), "damaged"),
        (lambda m: m["hazards"]["risk"]["weights"].update(rain=1), "damaged"),
        (lambda m: m["hazards"]["risk"]["base"]["hours"].pop(), "damaged"),
        (lambda m: m["normals"]["stations"].pop(), "damaged"),
        (lambda m: m.pop("normals"), "damaged"),
        (lambda m: m["training"].pop("stations"), "damaged"),
        (lambda m: m["training"].pop("end"), "damaged"),
        (lambda m: m["training"].pop("crashes"), "damaged"),
    ],
)
def test_a_damaged_model_is_refused(model_file, tmp_path, damage, message):
    data = json.loads(model_file.read_text())
    damage(data)
    (tmp_path / "m").write_text(json.dumps(data))
    with pytest.raises(BadInput, match=message):
        Model.load(tmp_path / "m")


def test_a_pickle_is_not_a_model(tmp_path):
    (tmp_path / "m").write_bytes(pickle.dumps({"format_version": 1}, 0))
    with pytest.raises(BadInput, match="not a crashcast model"):
        Model.load(tmp_path / "m")


def test_config_toml_lists_every_setting_at_its_default():
    listed = tomllib.loads((ROOT / "config.toml").read_text())
    assert listed == Settings().model_dump(mode="json", exclude={"sources"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[alarms]\nbudjet = 1", "alarms.budjet: unknown key"),
        ("[alarms]\nbudget = -1", "alarms.budget: Input should be greater than 0"),
        ("[alarms]\nbudget = true", "alarms.budget: Input should be a valid number"),
        ("[models.qda]\ncombination = '10_3'", "models.qda.combination: '10_3' is not"),
        ("[models.qda]\ninputs = 'changes'", "one slice"),
        ("operator_model = 'oracle'", "must be one of kmeans"),
        ("[labels]\nsettle = 10", "nor before exceed settle"),
        ("[feed", "not valid TOML"),
    ],
)
def test_bad_settings_are_refused(tmp_path, text, message):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(BadInput, match=r"c\.toml") as error:
        load_settings(tmp_path / "c.toml")
    assert message in str(error.value)


def test_paths_in_a_settings_file_are_relative_to_it(tmp_path):
    (tmp_path / "c.toml").write_text("[daemon]\nstate = 'kept'")
    assert load_settings(tmp_path / "c.toml").daemon.state == tmp_path / "kept"
