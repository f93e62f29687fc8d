"""What can be held without nerfstudio. `python scripts/accuracy nerfstudio` runs the real thing."""

import importlib.util
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))["project"]
MODULE, NAME = PROJECT["entry-points"]["nerfstudio.method_configs"]["neuralplane"].split(":")


def output_of(code, **options):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True, **options).stdout


def test_the_entry_point_loads_even_if_a_dependency_is_broken(tmp_path):
    (tmp_path / "torch.py").write_text("raise RuntimeError('built for [/another]\\nmachine')")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    said = output_of(f"from {MODULE} import {NAME}; print({NAME})", env=environment)
    assert "RuntimeError: built for (/another) machine" in said


@pytest.mark.skipif(importlib.util.find_spec("nerfstudio") is None, reason="needs the nerfstudio extra")
def test_registering_imports_none_of_the_stages():
    code = f"import sys; from {MODULE} import {NAME}; print({NAME}.config.method_name, *sys.modules)"
    name, *modules = output_of(code).split()
    assert name == "neuralplane"
    assert not {"numba", "pycolmap", "neuralplane.pipeline"} & set(modules)
