"""The page in Chromium. Planes are found on screen by their colours, as a user finds them."""

import re
from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import distance_transform_edt

from neuralplane.base.geometry import project
from neuralplane.export.floor_plan import floor_plan
from neuralplane.export.known_length import distance_m

FLOOR, FAR_WALL, CEILING, GREEN_WALL, SIDE_WALL, SLOPE, LOW_WALL, BOARD = range(8)
PATH_COLOUR, WALL_KIND_COLOUR = (53, 208, 255), (111, 159, 216)


def screen(page):
    canvas = page.locator("canvas[aria-busy=false]")
    canvas.wait_for()
    return np.array(Image.open(BytesIO(page.screenshot(clip=canvas.bounding_box()))).convert("RGB"), int)


def where(pixels, colour):
    return np.abs(pixels - colour).max(axis=2) <= 2


def visible(pixels, plane_map):
    return {plane.id for plane in plane_map.planes if where(pixels, plane.colour).sum() > 100}


def spot(pixels, plane):
    """The pixel that lies deepest inside the plane."""
    depth = distance_transform_edt(where(pixels, plane.colour))
    assert depth.max() > 2
    return dict(zip("yx", map(int, np.unravel_index(depth.argmax(), depth.shape)), strict=True))


def choose(page, colours):
    page.get_by_label(colours, exact=True).check()
    return screen(page)


def heading(page):
    return page.inner_text("#inspector h2")


def facts(page):
    return dict(zip(*(page.locator(f"#inspector {tag}").all_inner_texts() for tag in ("dt", "dd")), strict=True))


def drag(page, right, **button):
    page.mouse.move(300, 300)
    page.mouse.down(**button)
    page.mouse.move(300 + right, 300, steps=2)
    page.mouse.up(**button)
    return screen(page)


def test_colours_cut_away_and_camera_path(open_report, room):
    plane_map, page = room[0], open_report(*room)
    page.get_by_label("Camera path").uncheck()
    photo, kinds, planes = screen(page), choose(page, "Kind"), choose(page, "Plane")
    shown = visible(planes, plane_map)
    assert {FLOOR, FAR_WALL, BOARD} <= shown and not shown & {CEILING, SLOPE, LOW_WALL}
    floor, wall, board = (where(planes, plane_map.planes[number].colour) for number in (FLOOR, FAR_WALL, BOARD))
    red, green, blue = np.median(photo[floor], axis=0)
    assert red > green + 15 > blue + 30 and photo[floor].std(axis=0).min() > 8  # oak boards
    assert np.corrcoef(np.median(kinds[wall], axis=0), WALL_KIND_COLOUR)[0, 1] > 0.999
    assert np.abs(np.median(kinds[wall], axis=0) - np.median(kinds[board], axis=0)).max() > 60

    page.get_by_label("Camera path").check()
    assert (np.abs(screen(page) - PATH_COLOUR).max(axis=2) < 40).sum() > 50
    assert not (np.abs(planes - PATH_COLOUR).max(axis=2) < 40).any()
    page.get_by_label("Cut away").uncheck()
    closed = screen(page)
    assert {CEILING, SLOPE, LOW_WALL} <= visible(closed, plane_map) and FLOOR not in visible(closed, plane_map)
    page.click("canvas", position=spot(closed, plane_map.planes[CEILING]))
    assert heading(page) == "Ceiling 2"


def test_dragging_turns_and_moves_the_room_and_the_wheel_zooms(open_report, room):
    plane_map, page = room[0], open_report(*room)
    first = choose(page, "Plane")
    turned = drag(page, 500)  # half a turn
    assert LOW_WALL in visible(turned, plane_map) and FAR_WALL not in visible(turned, plane_map)
    assert heading(page) == "Planes"  # a drag is not a click
    page.get_by_text("Reset").click()
    board = plane_map.planes[BOARD]
    assert spot(drag(page, 60, button="right"), board)["x"] - spot(first, board)["x"] == pytest.approx(60, abs=20)
    page.mouse.wheel(0, -100)
    page.wait_for_timeout(100)
    assert where(screen(page), board.colour).sum() > 1.1 * where(first, board.colour).sum()
    page.get_by_text("From above").click()
    rows, columns = where(screen(page), plane_map.planes[FLOOR].colour).nonzero()
    width, depth = np.ptp(floor_plan(plane_map).bounds, axis=0)
    assert np.ptp(columns) / np.ptp(rows) == pytest.approx(width / depth, rel=0.03)  # turned as the plan is


@pytest.mark.parametrize("which", ["room", "odd_room"])
def test_a_click_gives_a_plane_s_facts_and_its_distances(open_report, request, which):
    plane_map, run = request.getfixturevalue(which)
    page, board = open_report(plane_map, run), plane_map.planes[BOARD]
    assert re.findall(r"[\d.]+ m", page.inner_text("#distances")) == ["2.60 m", "3.90 m"]
    assert not page.locator(".notice").count()
    pixels = choose(page, "Plane")
    page.click("canvas", position=spot(pixels, board))
    assert heading(page) == "Vertical 7" and (facts(page)["Size"], facts(page)["Area"]) == ("1.40 × 0.90 m", "1.26 m²")
    assert facts(page)["Equation"].endswith("=\xa00") and page.inner_text("#sighting figcaption") == board.frames[0]
    assert re.findall(r"[\d.]+ m", page.inner_text("#parallel")) == ["0.05 m", "3.85 m"]

    page.click("#parallel :text('Wall 6')")
    screen(page)
    assert page.inner_text("#ruler") == "3.85 m"
    page.click("canvas", position=spot(pixels, plane_map.planes[FAR_WALL]), modifiers=["Shift"])
    screen(page)
    assert page.inner_text("#ruler") == "0.05 m"
    page.click("canvas", position=spot(pixels, plane_map.planes[FLOOR]), modifiers=["Shift"])
    assert "Floor 0 is at 90°" in page.inner_text("#inspector .notice")
    page.click("canvas", position={"x": 4, "y": 200})
    assert heading(page) == "Planes"


def test_the_outline_in_a_frame_covers_the_pixels_that_show_the_plane(open_report, room, odd_room):
    plane_map, run = room
    page, cameras = open_report(*odd_room), run.keyframe_cameras()
    pixels = np.mgrid[3:320:18, 3:240:18].reshape(2, -1).T
    inside = "(path, pixels) => pixels.map(([x, y]) => path.isPointInFill(new DOMPoint(x + 0.5, y + 0.5)))"
    for number in (FLOOR, BOARD):  # part of the floor is behind the camera
        page.locator("#planes .row").nth(number).click()
        view = run.views.names.tolist().index(page.inner_text("#sighting figcaption"))
        alone = replace(plane_map, planes=plane_map.planes[number : number + 1])
        depth = alone.render(cameras.intrinsics[view], cameras.world_from_camera[view], cameras.size).depth
        expected = depth[pixels[:, 1], pixels[:, 0]] > 0
        assert (
            expected.any() and (page.eval_on_selector("#sighting path", inside, pixels.tolist()) != expected).sum() < 3
        )
        page.get_by_text("All planes").click()
    floor_view = run.views.names.tolist().index(plane_map.planes[FLOOR].frames[0])
    assert project(np.eye(3), cameras.world_from_camera[floor_view], plane_map.planes[FLOOR].vertices)[1].min() < 0


def test_a_distance_between_askew_planes_is_the_one_that_export_corrects(open_report, room):
    plane_map, run = room
    tilt = np.array([[0.9992, -0.04, 0, 0], [0.04, 0.9992, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    askew = replace(plane_map, planes=(*plane_map.planes[:BOARD], plane_map.planes[BOARD].transformed(tilt)))
    page = open_report(askew, run)
    page.click("#planes :text('Wall 6')")
    assert page.locator("#parallel .row").last.inner_text().split("\n")[1:] == [
        "facing, 2.3° off",
        f"{distance_m(askew, LOW_WALL, BOARD):.2f} m",
    ]


def test_every_estimated_length_is_marked(open_report, room):
    page = open_report(replace(room[0], scale_source="estimated"), room[1])
    assert "estimate" in page.inner_text("#notices")
    text = page.inner_text("body")
    page.locator("#distances .row").first.click()
    screen(page)
    lengths = re.findall(r"(≈ )?[\d.]+(?: × [\d.]+)? m\b", (text + page.inner_text("body")).replace("m²", "m "))
    assert len(lengths) > 15 and all(lengths) and page.inner_text("#ruler") == "≈ 2.6 m"


def test_names_stay_text(open_report, room):
    plane_map, run = room
    name = "</script></title><img src=x onerror=alert(1)><!-- \"'&amp; $title é"
    undecodable = b"caf\xe9".decode(errors="surrogateescape")
    renamed = {old: f"{name}{undecodable}{old}" for old in run.views.names.tolist()}
    planes = tuple(replace(plane, frames=tuple(map(renamed.get, plane.frames))) for plane in plane_map.planes)
    run = replace(run, views=replace(run.views, names=np.array(list(renamed.values()))))
    page = open_report(replace(plane_map, planes=planes), run, name + undecodable, [name, "x" * 500])
    page.locator("#planes .row").first.click()
    page.locator("#strip button").first.click()
    assert page.title().startswith(name) and page.locator("#enlarged img:visible").count() == 4
    for place in ("h1", "#notes li", "#strip .name", "#sighting figcaption", "#enlarged h2"):
        assert page.locator(place).first.text_content().startswith(name)
    assert not page.locator("[onerror]").count() and page.evaluate("document.documentElement.scrollWidth") == 900
    page.get_by_text("Close").click()
    assert not page.is_visible("#enlarged")


def test_a_map_without_a_floor_or_without_planes_says_so(open_report, odd_room):
    plane_map, run = odd_room
    page = open_report(replace(plane_map, planes=plane_map.planes[1:]), run)
    assert "No floor was found" in page.inner_text("#notices") and FAR_WALL in visible(choose(page, "Plane"), plane_map)
    page.click("#planes :text('Wall 1')")
    assert "Floor" not in page.inner_text("#neighbours") and page.is_visible("#plan img")

    page = open_report(replace(plane_map, planes=()), run)
    assert "No planes were found" in page.inner_text("#notices") and not page.locator("#plan img").count()
    assert (np.abs(screen(page) - PATH_COLOUR).max(axis=2) < 40).sum() > 50
    assert page.locator("#strip img").count() == 48


def test_without_the_3d_view_the_page_says_why_and_still_measures(open_report, room):
    page = open_report(*room, script="HTMLCanvasElement.prototype.getContext = () => null")
    assert "WebGL" in page.inner_text("#view") and not page.is_visible("#tools")
    page.click("#planes :text('Floor 0')")
    assert "2.60 m" in page.inner_text("#parallel")


def test_the_view_comes_back_after_the_browser_takes_its_graphics_away(open_report, room):
    page = open_report(*room)
    before = screen(page)
    page.locator("canvas").evaluate(
        """canvas => new Promise((done) => {
            const switches = canvas.getContext("webgl2").getExtension("WEBGL_lose_context");
            canvas.addEventListener("webglcontextlost", () => setTimeout(() => switches.restoreContext()));
            canvas.addEventListener("webglcontextrestored", () => done());
            switches.loseContext();
        })"""
    )
    assert np.abs(screen(page) - before).mean() < 0.1 < before.std()


def test_on_a_phone_the_page_fits_and_answers_to_fingers(open_report, room):
    plane_map, page = room[0], open_report(*room, size=(360, 740), has_touch=True, is_mobile=True)
    first, floor = choose(page, "Plane"), plane_map.planes[FLOOR]
    session = page.context.new_cdp_session(page)
    for kind, spread in (("touchStart", 30), ("touchMove", 45), ("touchEnd", None)):
        fingers = [{"x": 180 + side * spread, "y": 350} for side in (-1, 1)] if spread else []
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    page.wait_for_timeout(100)
    closer = screen(page)
    assert where(closer, floor.colour).sum() > 1.5 * where(first, floor.colour).sum() and heading(page) == "Planes"
    page.tap("canvas", position=spot(closer, floor))
    assert heading(page) == "Floor 0"
    fitted = page.locator("#plan img").bounding_box()["width"]
    page.tap("#plan button")
    assert page.locator("#plan img").bounding_box()["width"] > 2 * fitted > 400
    assert page.evaluate("document.documentElement.scrollWidth") == 360
