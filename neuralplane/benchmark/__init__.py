"""A data set's download in, a table of scores out."""

from neuralplane.benchmark.runner import run_benchmark
from neuralplane.benchmark.scene import Settings
from neuralplane.benchmark.table import Table

__all__ = ["Settings", "Table", "run_benchmark"]
