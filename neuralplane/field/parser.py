"""Learned prototypes that turn coplanarity features into groups.

No gradient leads from the parser back to the features, so it is fitted after them. Its clustering and matching run on
the host, for which a training step then never waits.
"""

import itertools

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import connected_components
from torch import Tensor, nn
from torch.nn import functional

from neuralplane.field.optimiser import Optimiser

CLUSTER_RADIUS = 0.2
STEPS, RATE = 120, 0.01
ROOM_AREA_M2 = 250  # the surfaces of one large furnished room, as the occupied cells measure them
MAX_PROTOTYPES = 512


def prototype_count(for_one_room: int, area_m2: float) -> int:
    return min(round(for_one_room * max(1, area_m2 / ROOM_AREA_M2)), MAX_PROTOTYPES)


def cluster_means(features: Tensor) -> Tensor:
    """DBSCAN with one sample to a core, which is the connected parts of the graph of near features."""
    count, labels = connected_components((torch.cdist(features, features) <= CLUSTER_RADIUS).numpy())
    members = torch.from_numpy(np.arange(count)[:, None] == labels).to(features)
    return members @ features / members.sum(dim=1, keepdim=True)


def matching_loss(prototypes: Tensor, means: Tensor) -> Tensor:
    """The mean distance under the best one-to-one matching of prototypes (P, F) to cluster means (K, F)."""
    distances = (prototypes[:, None] - means).norm(dim=2)
    rows, columns = linear_sum_assignment(distances.detach().numpy())
    return distances[rows, columns].sum() / max(len(rows), 1)


def spread_loss(prototypes: Tensor) -> Tensor:
    return (2 - torch.pdist(prototypes)).relu().mean()


class Parser(nn.Module):
    def __init__(self, count: int, features: int) -> None:
        super().__init__()
        self.embeddings = nn.Parameter(0.12 * torch.randn(count, 8))
        self.layers = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, features))
        for layer in self.layers:
            if isinstance(layer, nn.Linear):
                nn.init.xavier_uniform_(layer.weight)
                nn.init.constant_(layer.bias, 0.01)

    def prototypes(self) -> Tensor:
        return functional.normalize(self.layers(self.embeddings), dim=1)


@torch.enable_grad()
def fit_prototypes(count: int, batches: Tensor) -> Tensor:
    """Prototypes (count, F) for batches (B, K, F) of primitives' features on the host."""
    parser = Parser(count, batches.shape[2])
    optimiser = Optimiser(dict.fromkeys(parser.parameters(), RATE))
    for step, means in zip(range(STEPS), itertools.cycle(map(cluster_means, batches))):
        prototypes = parser.prototypes()
        (matching_loss(prototypes, means) + spread_loss(prototypes)).backward()
        optimiser.step(step / STEPS)
    return parser.prototypes().detach()
