"""The showcase room's picture, and its door, replaced by a view of something beyond them."""

from dataclasses import replace

import numpy as np
import pytest
from ideal_runs import ideal_run

from neuralplane.base.config import MapConfig
from neuralplane.base.labels import Label
from neuralplane.fitting.extract import draw_map


def looking_through(scene, name, gap=None, label=Label.OTHER):
    """The planes that lie in that one's place, and the area of those behind its wall."""
    number = scene.named_planes[name]
    own = scene.planes[number]
    run = ideal_run(scene, 32, (number, gap))
    shows = np.where(run.parts.labels == number + 1, label, Label.WALL).astype(np.uint8)
    planes = draw_map(replace(run, shows=shows), MapConfig(), 0).planes
    heights = [np.abs(x.vertices @ own[:3] + own[3]).max() for x in planes]
    flush = [x for x, height in zip(planes, heights, strict=True) if height < 0.03 and x.label != "wall"]
    return flush, sum(x.area for x in planes if x.centre @ own[:3] + own[3] < -0.3)


@pytest.mark.parametrize("kind", ["mirror", "window"])
def test_glass_is_a_plane_in_its_wall_with_nothing_behind_it(showcase, kind):
    shown = () if kind == "mirror" else (1.5, Label.WINDOW)
    (pane,), behind = looking_through(showcase, "picture", *shown)
    assert pane.label == kind and pane.area == pytest.approx(1.2 * 0.8, rel=0.15) and behind == 0


def test_a_hatch_stays_open(showcase):
    panes, behind = looking_through(showcase, "picture", 1.5)
    assert not panes and behind > 1


def test_a_doorway_to_a_room_of_the_same_shape_is_no_mirror(showcase):
    panes, behind = looking_through(showcase, "door")
    assert not panes and behind > 1
