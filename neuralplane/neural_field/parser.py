"""Learned prototypes that turn coplanarity features into groups."""

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import connected_components
from torch import Tensor, nn
from torch.nn import functional

from neuralplane.neural_field.coplanarity import FEATURES

CLUSTER_RADIUS = 0.2


def cluster_means(features: Tensor) -> Tensor:
    """DBSCAN with one sample to a core, which is the connected parts of the graph of near features."""
    count, labels = connected_components((torch.cdist(features, features) <= CLUSTER_RADIUS).cpu().numpy())
    members = torch.from_numpy(np.arange(count)[:, None] == labels).to(features)
    return members @ features / members.sum(dim=1, keepdim=True)


def matching_loss(prototypes: Tensor, means: Tensor) -> Tensor:
    """The mean distance under the best one-to-one matching of prototypes (P, 4) to cluster means (K, 4)."""
    distances = (prototypes[:, None] - means).norm(dim=2)
    rows, columns = linear_sum_assignment(distances.detach().cpu().numpy())
    return distances[rows, columns].sum() / max(len(rows), 1)


def spread_loss(prototypes: Tensor) -> Tensor:
    return (2 - torch.pdist(prototypes)).relu().mean()


class Parser(nn.Module):
    def __init__(self, count: int) -> None:
        super().__init__()
        self.embeddings = nn.Parameter(0.12 * torch.randn(count, 8))
        self.layers = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, FEATURES))
        for layer in self.layers:
            if isinstance(layer, nn.Linear):
                nn.init.xavier_uniform_(layer.weight)
                nn.init.constant_(layer.bias, 0.01)

    def prototypes(self) -> Tensor:
        return functional.normalize(self.layers(self.embeddings), dim=1)

    def loss(self, primitive_features: Tensor) -> Tensor:
        prototypes = self.prototypes()
        return matching_loss(prototypes, cluster_means(primitive_features.detach())) + spread_loss(prototypes)
