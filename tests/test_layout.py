"""Imports go one way, and the command's help needs none of the heavy libraries."""

import ast
import subprocess
import sys
from pathlib import Path

import neuralplane

ORDER = """base synthetic cameras capture priors stereo primitives planerecnet field plane_map fitting
quality export report pipeline benchmark adapters cli"""


def test_a_folder_imports_only_earlier_ones():
    order, root = ORDER.split(), Path(neuralplane.__file__).parent
    for path in root.glob("*/**/*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("neuralplane."):
                assert order.index(node.module.split(".")[1]) <= order.index(path.relative_to(root).parts[0]), path


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "neuralplane", "reconstruct", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--overwrite" in done.stdout
    assert not {line.split("|")[-1].strip() for line in done.stderr.splitlines()} & {"torch", "numba", "cv2", "scipy"}
