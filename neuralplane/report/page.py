"""The files in web/ and a run's data, joined into one page."""

import html
import json
from importlib.resources import files
from string import Template
from typing import Any

from neuralplane.base.version import __version__
from neuralplane.report.embedding import data_url


def build_page(title: str, data: dict[str, Any]) -> bytes:
    web = files("neuralplane.report") / "web"
    scripts = sorted((file for file in web.iterdir() if file.name.endswith(".js")), key=lambda file: file.name)
    modules = {file.name.removesuffix(".js"): data_url("text/javascript", file.read_bytes()) for file in scripts}
    page = Template((web / "page.html").read_text("utf-8")).substitute(
        title=html.escape(title),
        version=__version__,
        style=(web / "style.css").read_text("utf-8"),
        # Without a "<", nothing in a name can end the script element that holds it.
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", r"\u003c"),
        import_map=json.dumps({"imports": modules}),
    )
    return page.encode(errors="replace")  # a file name need not be valid Unicode
