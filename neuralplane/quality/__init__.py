"""A plane map and its ground truth in, `Scores` out."""

from neuralplane.quality.evaluation import evaluate
from neuralplane.quality.scores import Scores

__all__ = ["Scores", "evaluate"]
