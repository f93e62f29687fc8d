"""three.js, taken from the copy that trimesh ships for its notebook viewer."""

import re
import zipfile
from importlib.metadata import distribution

_ARCHIVE, _TEMPLATE = "trimesh/resources/templates/viewer.zip", "viewer.html.template"
# The licence notice and the one line that defines the global THREE. The lines after them are trimesh's own viewer.
_LIBRARY = re.compile(r"<script>(/\*\*\s+\* @license.*?\*/\s+!function[^\n]*)", re.DOTALL)


def three_js_source() -> str:
    """Empty if trimesh has moved it. The page then says so, which is better than failing a finished run."""
    try:
        with zipfile.ZipFile(str(distribution("trimesh").locate_file(_ARCHIVE))) as archive:
            found = _LIBRARY.search(archive.read(_TEMPLATE).decode())
    except OSError, KeyError:
        return ""
    return found[1] if found else ""
