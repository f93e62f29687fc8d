import shutil
from dataclasses import replace

import numpy as np
import torch

from neuralplane.base.config import SamConfig
from neuralplane.pipeline import keys


def test_a_stage_depends_on_the_code_that_it_reaches_and_on_no_later_code(tmp_path, monkeypatch):
    copy = shutil.copytree(keys.PACKAGE, tmp_path / "neuralplane", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(keys, "PACKAGE", copy)
    monkeypatch.setattr(keys, "_folder", keys._folder.__wrapped__)
    stages = "priors", "cameras", "stereo", "field"

    def changed_by(file):
        before = [keys.code_key(f"neuralplane.{stage}.any") for stage in stages]
        (copy / file).write_bytes((copy / file).read_bytes() + b"\n")
        return [x for x, key in zip(stages, before, strict=True) if keys.code_key(f"neuralplane.{x}.any") != key]

    assert changed_by("fitting/extract.py") == []
    assert changed_by("field/kernels/cpu.py") == ["field"]
    assert changed_by("cameras/sift.py") == ["cameras", "stereo"]
    assert changed_by("priors/turns.safetensors") == ["priors"]
    assert changed_by("base/geometry.py") == list(stages)


def test_inputs_count_by_their_content(small_views, tmp_path):
    key, images = keys.input_key(small_views, torch.device("cpu")), small_views.images.copy()
    assert keys.input_key(replace(small_views, images=images.copy()), torch.device("meta")) == key
    images[-1, -1, -1] ^= 1
    assert keys.input_key(replace(small_views, images=images), torch.device("cpu")) != key
    assert keys.input_key(np.zeros((2, 3))) != keys.input_key(np.zeros((3, 2)))
    settings = SamConfig(model=str(tmp_path))
    empty = keys.input_key(settings)
    (tmp_path / "model.safetensors").write_bytes(b"weights")
    assert keys.input_key(settings) != empty
