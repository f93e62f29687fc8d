"""Draw the README's picture from a run's report: frames in; planes and a floor plan out.

It needs Playwright, and Chromium on the path.

example:
  neuralplane demo -o out
  python scripts/readme_picture.py out/report.html docs/images/overview.jpg
"""

import argparse
import shutil
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from neuralplane.base.files import write_atomically
from neuralplane.report.embedding import data_url

WIDTH, HEIGHT, SHARPNESS = 1200, 520, 1.5
FRAMES = 2, 5, 8, 0  # of the report's strip
KEYS = ["ArrowLeft"] * 16 + ["+"]  # turn to the side that shows the sofa, and come closer
STYLE = """
body { display: grid; grid: 1fr 1.15fr / 156px 26px 1fr 330px; gap: 10px; box-sizing: border-box; height: 100vh;
       margin: 0; padding: 14px; font: 600 15px Inter, system-ui, sans-serif; color: white; background: #1b212c; }
figure { display: flex; flex-direction: column; gap: 6px; min-width: 0; min-height: 0; margin: 0; }
figure:nth-of-type(-n + 2), p { grid-row: span 2; }
img { flex: 1; width: 100%; min-height: 0; border-radius: 6px; object-fit: contain; }
figure:first-of-type img { object-fit: cover; }
figure:last-of-type img { background: white; }
figcaption { text-align: center; }
p { align-self: center; margin: 0; font-size: 28px; color: #35d0ff; }
"""


def view_of(page: Page, colours: str, path: bool) -> str:
    page.get_by_label(colours, exact=True).check()
    page.get_by_label("Camera path").set_checked(path)
    canvas = page.locator("canvas[aria-busy=false]")
    return data_url("image/png", canvas.screenshot(style="#tools, #legend { opacity: 0 } canvas { outline: 0 }"))


def figure(caption: str, *sources: str) -> str:
    images = "".join(f'<img src="{source}">' for source in sources)
    return f"<figure><figcaption>{caption}</figcaption>{images}</figure>"


def draw(page: Page, report: Path) -> bytes:
    page.goto(report.resolve().as_uri())
    page.add_style_tag(content="#view { position: fixed; left: 0; top: 0; width: 760px; height: 560px }")
    page.get_by_role("button", name="Reset").click()
    for key in KEYS:
        page.locator("canvas").press(key)
    textured, coloured = view_of(page, "Photo", path=True), view_of(page, "Plane", path=False)
    frames = [image.get_attribute("src") or "" for image in page.locator("#strip img[alt^=Frame]").all()]
    plan = page.locator("#plan img").get_attribute("src") or ""

    page.goto("about:blank")
    page.set_viewport_size({"width": WIDTH, "height": HEIGHT})
    page.set_content(
        f"<!DOCTYPE html><style>{STYLE}</style>"
        + figure("Video and poses", *(frames[number % len(frames)] for number in FRAMES))
        + "<p>→</p>"
        + figure("Planes with photo textures, and the camera's path", textured)
        + figure("A colour for each plane", coloured)
        + figure("Floor plan", plan)
    )
    return page.screenshot(type="jpeg", quality=92)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("report", type=Path, help="a run's report.html")
    parser.add_argument("picture", type=Path, help="the JPEG file to write")
    arguments = parser.parse_args()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        write_atomically(arguments.picture, draw(browser.new_page(device_scale_factor=SHARPNESS), arguments.report))


if __name__ == "__main__":
    main()
