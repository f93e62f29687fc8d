"""Imports go one way, and the command's help needs none of the heavy libraries."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import neuralplane

ORDER = """base synthetic cameras priors capture stereo primitives planerecnet field plane_map fitting
quality export report pipeline benchmark adapters cli"""


def test_a_folder_imports_only_earlier_ones():
    order, root = ORDER.split(), Path(neuralplane.__file__).parent
    for path in root.glob("*/**/*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("neuralplane."):
                assert order.index(node.module.split(".")[1]) <= order.index(path.relative_to(root).parts[0]), path


def import_graph(root):
    """The modules that each one imports anywhere in its source, so also in functions and under TYPE_CHECKING."""
    files = {path.relative_to(root.parent).with_suffix("").parts: path for path in root.rglob("*.py")}
    modules = {".".join(parts).removesuffix(".__init__"): parts for parts in files}
    graph = {name: set() for name in modules}
    for name, parts in modules.items():
        for node in ast.walk(ast.parse(files[parts].read_text("utf-8"))):
            if isinstance(node, ast.Import):
                graph[name] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                source = resolve_name("." * node.level + (node.module or ""), ".".join(parts[:-1]))
                named = (f"{source}.{alias.name}" for alias in node.names)
                graph[name] |= {each if each in modules else source for each in named}
    return {name: imported & modules.keys() for name, imported in graph.items()}


def test_no_modules_import_each_other_in_a_circle():
    graph = import_graph(Path(neuralplane.__file__).parent)
    TopologicalSorter(graph).prepare()  # its error lists the circle


def test_imports_are_found_however_they_are_written(tmp_path):
    sources = {
        "__init__": "from . import a",
        "a": "def f():\n    import os, p.b",
        "b": "if TYPE_CHECKING:\n    from p.a import f\nfrom p import name",
    }
    (tmp_path / "p").mkdir()
    for name, source in sources.items():
        (tmp_path / f"p/{name}.py").write_text(source)
    assert import_graph(tmp_path / "p") == {"p": {"p.a"}, "p.a": {"p.b"}, "p.b": {"p", "p.a"}}


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "neuralplane", "reconstruct", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--overwrite" in done.stdout
    assert not {line.split("|")[-1].strip() for line in done.stderr.splitlines()} & {"torch", "numba", "cv2", "scipy"}
