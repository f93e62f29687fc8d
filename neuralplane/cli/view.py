"""Show a plane map in an Open3D window. Drag to turn it, scroll to zoom, and press Q to close it.

Each plane shows only from the side that was filmed, so the ceiling and the near walls do not hide the room.
This needs the open3d extra and a display. OUT/report.html needs neither.

example:
  neuralplane view out
"""

import argparse
import ctypes
import os
import sys
from pathlib import Path

from neuralplane.base.errors import NeuralPlaneError

SUMMARY = "show a plane map in an Open3D window"
REMEDY = "run this on a desktop with OpenGL, or open the run's report.html in a browser"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", metavar="OUT", type=Path, help="a run's folder, or a planes.json")


def has_display() -> bool:
    """Without one, Open3D opens a window that nobody can see, and waits for it to be closed."""
    if sys.platform != "linux" or os.environ.get("WAYLAND_DISPLAY"):
        return True
    x11 = ctypes.CDLL("libX11.so.6")  # Open3D has loaded it already
    x11.XOpenDisplay.restype = ctypes.c_void_p
    display = x11.XOpenDisplay(None)
    if display:
        x11.XCloseDisplay(ctypes.c_void_p(display))
    return bool(display)


def run(arguments: argparse.Namespace) -> None:
    from neuralplane.base.geometry import plane_axes, unit
    from neuralplane.plane_map.model import PlaneMap
    from neuralplane.plane_map.open3d_geometry import import_open3d

    plane_map = PlaneMap.load(arguments.out)
    if not plane_map.planes:
        raise NeuralPlaneError(f"the map in {arguments.out} has no planes to show; the run's report.html may say why")
    open3d = import_open3d()
    if not has_display():
        raise NeuralPlaneError(f"there is no display to open a window on; {REMEDY}")
    mesh = plane_map.to_open3d()
    mesh.translate(-mesh.get_center())  # OpenGL's single precision would shake a map in surveyed coordinates
    window = open3d.visualization.Visualizer()
    with open3d.utility.VerbosityContextManager(open3d.utility.VerbosityLevel.Error):
        if not window.create_window(f"neuralplane: {arguments.out}", width=1280, height=800):
            raise NeuralPlaneError(f"Open3D could not open a window; {REMEDY}")
    try:
        window.add_geometry(mesh)
        camera = window.get_view_control()
        camera.set_front(unit(1.3 * plane_map.up + [0.8, 0.6] @ plane_axes(plane_map.up)))
        camera.set_up(plane_map.up)
        camera.set_zoom(0.65)
        window.run()
    finally:
        window.destroy_window()
