"""A run as one HTML page that opens offline."""

from collections.abc import Sequence
from pathlib import Path

from neuralplane.base.files import write_atomically
from neuralplane.base.reconstruction import Reconstruction
from neuralplane.plane_map.model import PlaneMap
from neuralplane.report.contents import describe_run
from neuralplane.report.page import build_page


def write_report(
    path: str | Path, plane_map: PlaneMap, reconstruction: Reconstruction, title: str, notes: Sequence[str] = ()
) -> None:
    """`plane_map` was drawn from `reconstruction`. `notes` are lines of text, such as why a frame was dropped."""
    write_atomically(Path(path), build_page(title, describe_run(plane_map, reconstruction, notes)))
