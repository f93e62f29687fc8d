import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from ideal_runs import ideal_run
from playwright.sync_api import sync_playwright
from scipy.spatial.transform import Rotation

from neuralplane.base.geometry import transform, unit
from neuralplane.base.records import Cameras
from neuralplane.plane_map.model import PlaneMap
from neuralplane.plane_map.planes import Plane, Polygon
from neuralplane.report import write_report

# The showcase room's large surfaces, anticlockwise from inside. The tests know them by their place in this list.
RINGS = [
    [(0, 0, 0), (4.2, 0, 0), (5.2, 3.9, 0), (0, 3.9, 0)],  # floor
    [(0, 3.9, 0), (5.2, 3.9, 0), (5.2, 3.9, 2.6), (0, 3.9, 2.6)],  # far wall
    [(0, 1.463, 2.6), (0, 3.9, 2.6), (5.2, 3.9, 2.6), (4.575, 1.463, 2.6)],  # ceiling
    [(5.2, 3.9, 0), (4.2, 0, 0), (4.2, 0, 1.65), (4.575, 1.463, 2.6), (5.2, 3.9, 2.6)],  # skewed green wall
    [(0, 0, 0), (0, 3.9, 0), (0, 3.9, 2.6), (0, 1.463, 2.6), (0, 0, 1.65)],  # side wall
    [(0, 0, 1.65), (0, 1.463, 2.6), (4.575, 1.463, 2.6), (4.2, 0, 1.65)],  # sloped ceiling
    [(4.2, 0, 0), (0, 0, 0), (0, 0, 1.65), (4.2, 0, 1.65)],  # low wall
    [(0.6, 3.85, 1), (2, 3.85, 1), (2, 3.85, 1.9), (0.6, 3.85, 1.9)],  # board
]


@pytest.fixture(scope="session")
def room(showcase):
    """A map of exactly known planes, and a run of 16 keyframes that saw them."""
    run, planes = ideal_run(showcase, 17), []
    points = (
        np.stack([run.views.cameras.shrunk().lift(*view) for view in enumerate(run.surface.depth)]) + run.views.origin
    )
    for number, ring in enumerate(map(np.array, RINGS)):
        doubled = np.cross(ring, np.roll(ring, -1, axis=0)).sum(axis=0)
        normal, area = unit(doubled), np.linalg.norm(doubled) / 2
        pixels = (np.abs((points - ring[0]) @ normal) < 0.01).sum(axis=(1, 2))
        frames = tuple(str(run.views.names[view]) for view in np.argsort(-pixels) if pixels[view])
        planes.append(Plane(number, normal, -normal @ ring[0], area, (Polygon(ring),), frames, confidence=0.9))
    return PlaneMap(tuple(planes), run.up, 1.0, "given").with_structure(run.keyframe_cameras().centres), run


@pytest.fixture(scope="session")
def odd_room(room):
    """The same room filmed sideways, in millimetres, tilted, and 4,000 km from the origin."""
    (plane_map, run), tilt, roll = room, np.eye(4), np.eye(4)
    tilt[:3, :3] = rotation = Rotation.from_rotvec([1.9, -0.4, 0.8]).as_matrix()
    roll[:2, :2] = [[0, -1], [1, 0]]
    moved = np.r_[np.c_[1000 * rotation, [4e9, -3e8, 1e6]], [[0, 0, 0, 1]]]

    def rolled(record, *names, **changes):
        return replace(record, **{x: np.rot90(getattr(record, x), axes=(1, 2)).copy() for x in names}, **changes)

    def turned(cameras):
        intrinsics = cameras.intrinsics[:, [1, 0, 2]][:, :, [1, 0, 2]]
        return Cameras(intrinsics, tilt @ cameras.world_from_camera @ roll, cameras.image_size[::-1])

    views = rolled(run.views, "images", "valid", cameras=turned(run.views.cameras), scale=np.array(0.001))
    depth, normals = rolled(run.stereo.depth, "matched", "filled", "weight"), rolled(run.stereo.normals, "world")
    run = replace(
        run,
        path=replace(run.path, world_from_camera=moved @ run.path.world_from_camera),
        views=replace(views, origin=transform(moved, views.origin), filled_size=views.filled_size[:, ::-1]),
        stereo=replace(run.stereo, depth=depth, normals=replace(normals, world=normals.world @ rotation.T)),
        surface=rolled(run.surface, "depth", primitives=rolled(run.surface.primitives, "labels")),
        up=rotation @ run.up,
    )
    return PlaneMap(tuple(plane.transformed(moved) for plane in plane_map.planes), run.up, 0.001, "given"), run


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on the path")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=["--enable-unsafe-swiftshader", "--disable-quic"]
        )


@pytest.fixture
def open_report(browser, tmp_path):
    """Writes a report and opens it. The test fails if the page logs an error or asks for anything but itself."""
    faults, pages = [], []

    def open_page(plane_map, run, title="room", notes=(), script=None, size=(900, 600), **options):
        file = tmp_path / f"{len(pages)}.html"
        write_report(file, plane_map, run, title, notes)
        page = browser.new_page(viewport={"width": size[0], "height": size[1]}, offline=True, **options)
        pages.append(page)
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on(
            "console",
            lambda x: (x.type == "error" or "INVALID" in x.text) and faults.append(x.text),
        )
        page.on("request", lambda x: x.url.startswith(("data:", file.as_uri())) or faults.append(x.url))
        if script:
            page.add_init_script(script)
        page.goto(file.as_uri())
        return page

    yield open_page
    for page in pages:
        if folder := os.environ.get("NEURALPLANE_SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{tmp_path.name}-{pages.index(page)}.png", full_page=True)
        page.close()
    assert not faults
