"""Runs the stages in order, and owns the run folder."""

from neuralplane.pipeline.run import Run, reconstruct, run_pipeline

__all__ = ["Run", "reconstruct", "run_pipeline"]
