import io
import runpy
from dataclasses import replace
from pathlib import Path

import ezdxf
import numpy as np
import pyogrio.raw
import pytest
import shapely
import svgelements
from hypothesis import given, settings
from hypothesis import strategies as st
from ideal_runs import ideal_run, in_another_frame, plain_map, shell, showcase_map

from neuralplane import synthetic
from neuralplane.base.config import MapConfig
from neuralplane.export.dxf import floor_plan_dxf
from neuralplane.export.floor_plan import floor_plan
from neuralplane.export.svg import floor_plan_svg
from neuralplane.fitting.extract import draw_map

X, Y, Z = np.eye(3)
SHOWCASE_WALLS = [3.9, np.hypot(1, 3.9), 4.2, 5.2]
L_SHAPE = [(0, 0), (6, 0), (6, 3), (2, 3), (2, 4.5), (0, 4.5)]
LEVELS = (0.3 * (X + Y), 5 * X, 2.5 * Y), (2.7 * Z, 3 * Y, 6 * X)


def texts(svg):
    return [x.text for x in svgelements.SVG.parse(io.StringIO(svg)).elements() if isinstance(x, svgelements.Text)]


def read_dxf(plan):
    document = ezdxf.read(io.StringIO(floor_plan_dxf(plan).decode()))
    audit = document.audit()
    assert not audit.has_errors and not audit.has_fixes
    return document


@settings(max_examples=10, derandomize=True, deadline=None)
@given(seed=st.integers(0, 1000), unit=st.sampled_from([1, 0.001, 7.0]), far=st.sampled_from([0, 1e3, 4e6]))
def test_walls_that_stop_short_of_their_corners_give_the_whole_room_in_any_frame(seed, unit, far):
    rng = np.random.default_rng(seed)
    walls = []
    for start, up, along in shell(L_SHAPE, 2.7):
        first, last = rng.uniform(-0.05, 0.3, 2) / np.linalg.norm(along)
        walls.append((start + first * along, up, (1 - first - last) * along))
    plan = floor_plan(in_another_frame(plain_map(*LEVELS, *walls), seed, unit, [far, 0, far])[0])
    lengths = {wall.plane_ids[0]: wall.length_m for wall in plan.walls}
    assert lengths == pytest.approx(dict(enumerate([6, 3, 4, 1.5, 2, 4.5], 2)), abs=1e-5)
    assert all(all(wall.corners) and np.abs(wall.direction).min() < 1e-6 for wall in plan.walls)
    assert plan.ceiling_height_m == pytest.approx(2.7) and [x.area for x in plan.floor] == pytest.approx([21], abs=0.02)
    assert all(plan.floor[0].contains(shapely.Point((x.start + x.end) / 2 - 0.1 * x.outward)) for x in plan.walls)
    assert np.linalg.det(plan.plan_from_world) > 0  # not mirrored


def test_a_wall_runs_on_behind_a_wardrobe_but_not_across_a_doorway():
    pieces = (0 * X, 2.5 * Z, X), (2.2 * X, 2.5 * Z, 1.8 * X)
    assert sorted(wall.length_m for wall in floor_plan(plain_map(LEVELS[0], *pieces)).walls) == pytest.approx([1, 1.8])
    plan = floor_plan(plain_map((0 * X, 4 * X, 3 * Y), *pieces, (X + 0.5 * Y, 2 * Z, 1.2 * X)))
    assert [(wall.plane_ids, wall.corners) for wall in plan.walls] == [((2, 1), (False, False))]
    assert plan.dimensions[0].text == "4.00+ m"


@pytest.mark.parametrize("seed", [1, 5])  # an L-shaped room; one with a corner cut off and a wardrobe
def test_generated_rooms_measure_as_built(seed):
    scripts = Path(__file__).parents[2] / "scripts"
    scene = synthetic.generate_room(seed)
    plane_map = draw_map(ideal_run(scene, 48), MapConfig(), 0)
    lengths = runpy.run_path(str(scripts / "accuracy/dimensions.py"))["compare"](scene, plane_map)
    assert [x.found_m for x in lengths] == pytest.approx([x.true_m for x in lengths], abs=0.03)
    assert len(floor_plan(plane_map).walls) == len(lengths) - 1


def test_the_svg_prints_the_showcase_room_at_one_to_fifty():
    svg = floor_plan_svg(floor_plan(showcase_map()))
    drawing = svgelements.SVG.parse(io.StringIO(svg), ppi=25.4)  # so its lengths are millimetres of paper
    shapes = [x for x in drawing.elements() if isinstance(x, svgelements.Path)]
    faces = [x[1] for x in shapes if "data-planes" in x.values]
    assert sorted(face.length() * 50 / 1000 for face in faces) == pytest.approx(SHOWCASE_WALLS, abs=0.03)
    corners = np.array([[*x.start, *x.end] for x in faces])
    assert (corners[:, 0] * corners[:, 3] - corners[:, 1] * corners[:, 2]).sum() < 0  # anticlockwise, as y runs down
    boxes = np.array([x.bbox() for x in shapes])
    assert boxes.min() > 0 and (boxes[:, 2:] < [drawing.width, drawing.height]).all()
    assert {"3.90 m", "4.20 m", "5.20 m", "Ceiling height 2.60 m"} <= set(texts(svg))


def test_the_dxf_holds_the_showcase_room_in_metres(tmp_path):
    plan = floor_plan(showcase_map())
    document = read_dxf(plan)
    assert document.header["$INSUNITS"] == 6
    dimensions = {x.dxf.text: x.get_measurement() for x in document.query("DIMENSION") if x.dxf.owner}
    assert sorted(dimensions.values()) == pytest.approx(SHOWCASE_WALLS, abs=0.03)
    assert all(text == f"{length:.2f} m" for text, length in dimensions.items())

    (tmp_path / "plan.dxf").write_bytes(floor_plan_dxf(plan))
    *_, geometry, (layers,) = pyogrio.raw.read(tmp_path / "plan.dxf", columns=["Layer"])  # GDAL's reader
    walls = shapely.from_wkb(geometry[layers == "WALLS"])
    assert sorted(shapely.length(walls)) == pytest.approx(SHOWCASE_WALLS, abs=0.03)
    assert set(layers) - {"Defpoints"} == {"WALLS", "FLOOR", "FURNITURE", "DIMENSIONS", "NOTES"}


def test_every_estimated_length_is_marked():
    plan = floor_plan(replace(showcase_map(), scale_source="estimated"))
    document = read_dxf(plan)
    drawn = [x.text for block in document.blocks for x in block.query("MTEXT")]
    for lines in (texts(floor_plan_svg(plan)), drawn + [x.dxf.text for x in document.query("TEXT")]):
        lengths = [line for line in lines if line.endswith(" m")]
        assert len(lengths) == 5 and all("≈" in line for line in lengths) and "≈ 5.2 m" in lengths


@pytest.mark.parametrize(
    ("panels", "note"),
    [([], "No planes were found"), (shell(L_SHAPE, 2), "No floor was seen"), (LEVELS[:1], "No walls were seen")],
)
def test_a_plan_says_what_it_lacks(panels, note):
    plan = floor_plan(plain_map(*panels))
    assert plan.ceiling_height_m is None and note in texts(floor_plan_svg(plan))
    assert note in [x.dxf.text for x in read_dxf(plan).query("TEXT")]


def test_a_beam_between_the_ceiling_and_lower_beams_does_not_set_the_height():
    beams = [(height * Z + y * Y, 0.3 * Y, 5 * X) for height, y in ((2.59, 1), (2.52, 2))]
    assert floor_plan(plain_map(*LEVELS, *beams)).ceiling_height_m == pytest.approx(2.7)
