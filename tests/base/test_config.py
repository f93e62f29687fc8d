import tomllib
from pathlib import Path

import pytest

from neuralplane.base.config import SETTINGS, Config, load_config, preset_names
from neuralplane.base.errors import NeuralPlaneError

DEFAULTS = Path(__file__).parents[2] / "configs/defaults.toml"


def test_the_documented_defaults_are_the_defaults_and_are_all_there():
    assert load_config(file=DEFAULTS) == Config()
    assert {f"{group}.{name}" for group, x in tomllib.loads(DEFAULTS.read_text("utf-8")).items() for name in x} == set(
        SETTINGS
    )


def test_every_preset_loads_and_differs():
    assert len({load_config(name) for name in preset_names()}) == len(preset_names()) >= 3


def test_later_layers_win(tmp_path):
    (tmp_path / "mine.toml").write_bytes(b"\xef\xbb\xbf[sam]\r\nshare = 1\r\nprompts = 3\r\n")
    config = load_config("fast", tmp_path / "mine.toml", ["sam.prompts = 5", "map.merge=False", "sam.model=a=B"])
    assert (config.sam.share, config.sam.prompts, config.map.merge, config.sam.model) == (1.0, 5, False, "a=B")
    assert config.dense == load_config("fast").dense


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("field.min_step=3", "did you mean 'field.min_steps'"),
        ("field.min_steps=2.5", "a whole number"),
        ("field.min_steps=true", "a whole number"),
        ("field.min_steps=0", "from 1 to"),
        ("map.min_area_m2=nan", "must be from"),
        ("map.min_area_m2=0,5", "a number"),
        ("map.merge=yes", "true or false"),
        ("map.merge", "KEY=VALUE"),
    ],
)
def test_a_wrong_setting_is_named(setting, message):
    with pytest.raises(NeuralPlaneError, match=message):
        load_config(overrides=[setting])


def test_a_missing_preset_or_file_is_named(tmp_path):
    with pytest.raises(NeuralPlaneError, match="default, fast, paper"):
        load_config("quick")
    with pytest.raises(NeuralPlaneError, match=r"none\.toml"):
        load_config(file=tmp_path / "none.toml")
