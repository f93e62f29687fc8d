import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.cluster import DBSCAN

from neuralplane.field import losses
from neuralplane.field.parser import (
    CLUSTER_RADIUS,
    cluster_means,
    fit_prototypes,
    matching_loss,
    prototype_count,
)
from neuralplane.field.render import Rendering, median_distance, sample_window

quick = settings(max_examples=20, derandomize=True, deadline=None)


SAMPLES = sample_window(torch.tensor([2.0]), torch.tensor([0.5]), torch.full((200, 1), 0.5))


def fog_from(distance, density):
    return density * (SAMPLES.distance > distance) * SAMPLES.length


def wall_at(distance, density=500.0):
    light = torch.exp(-torch.cat([torch.zeros(1, 1), fog_from(distance, density)]).cumsum(dim=0))
    return Rendering(SAMPLES, -light.diff(dim=0), torch.zeros(0))


def test_the_median_is_where_half_the_light_is_gone_and_thin_fog_has_none():
    assert median_distance(SAMPLES, fog_from(1.8, 10)).item() == pytest.approx(1.8 + math.log(2) / 10, abs=1e-3)
    assert wall_at(1.8).expected_distance().item() == pytest.approx(1.8, abs=0.005)
    assert median_distance(SAMPLES, fog_from(1.8, 0.5)).item() == 0


def test_the_depth_loss_draws_a_plane_towards_the_surface():
    for start, sign in ((1.9, -1), (2.2, 1)):
        target = torch.tensor([start], requires_grad=True)
        losses.depth_loss(wall_at(2.0, 20), target, torch.tensor([0.07])).backward()
        assert target.grad.sign().item() == sign


def test_a_floor_seen_with_the_camera_tilted_up_has_no_normal_loss():
    normal = torch.tensor([[0.0, -0.94, 0.34]]) / math.hypot(0.94, 0.34)
    rays = torch.tensor([[[-0.5, 0.6, 1], [0.5, 0.7, 1], [0.1, 0.9, 1], [0.4, 0.5, 1]]])
    points = rays * (-1.5 / (rays @ normal[0]))[..., None]
    assert losses.normal_loss(points, rays, normal).item() == pytest.approx(0, abs=1e-5)
    assert losses.normal_loss(points, rays, torch.tensor([[1.0, 0, 0]])).item() == pytest.approx(1, abs=1e-5)


def test_which_planes_disagree_does_not_depend_on_the_origin():
    normals = torch.tensor([[0, 0, 1], [0.035, 0, 0.9994], [0, 0, 1], [0, 0, -1]])
    centres = torch.tensor([[0, 0, 0], [0.3, 0, 0], [0, 0, 0.2], [0, 0, 0]])
    for shift in (0, 30):
        assert losses.disagree(normals, centres + shift)[0].tolist() == [False, False, True, True]


def test_push_is_zero_without_pairs_and_pull_on_equal_features():
    features = torch.eye(4)[:2]
    assert losses.push_loss(features, torch.zeros(2, 2), 2.0).item() == 0
    assert losses.push_loss(features, 1 - torch.eye(2), 2.0).item() == pytest.approx(2 - math.sqrt(2))
    assert losses.pull_loss(features[:, None].expand(2, 5, 4)).max().item() < 0.002


def test_matching_pairs_each_mean_with_its_own_prototype():
    prototypes = torch.randn(7, 4, generator=torch.Generator().manual_seed(0))
    assert matching_loss(prototypes, prototypes[[5, 0, 3]]).item() == 0
    assert matching_loss(prototypes, prototypes[[5, 0, 3]] + torch.tensor([0.1, 0, 0, 0])).item() == pytest.approx(0.1)


@quick
@given(seed=st.integers(0, 1000))
def test_clusters_are_those_of_dbscan(seed):
    features = 0.2 * torch.randn(40, 4, generator=torch.Generator().manual_seed(seed))
    labels = DBSCAN(CLUSTER_RADIUS, min_samples=1).fit_predict(features.numpy())
    torch.testing.assert_close(
        cluster_means(features), torch.stack([features[labels == k].mean(0) for k in range(labels.max() + 1)])
    )


def test_each_cluster_gets_a_prototype_of_its_own():
    torch.manual_seed(0)
    centres = torch.cat([torch.eye(4), -torch.eye(4)])
    prototypes = fit_prototypes(32, centres.repeat(4, 5, 1) + 0.02 * torch.randn(4, 40, 4))
    assert torch.cdist(centres, prototypes).min(dim=1).values.max() < 0.15


def test_prototypes_follow_the_size_of_the_scene():
    assert [prototype_count(32, area_m2) for area_m2 in (40, 250, 2500, 1e6)] == [32, 32, 320, 512]
