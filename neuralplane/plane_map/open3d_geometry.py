"""A plane map as Open3D geometry."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.labelled_mesh import LabelledMesh
from neuralplane.plane_map.planes import Plane


def import_open3d() -> ModuleType:
    try:
        import open3d
    except (ImportError, OSError) as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "open3d":
            raise NeuralPlaneError('Open3D is not installed; in the clone, run pip install ".[open3d]"') from error
        raise NeuralPlaneError(
            f"Open3D is installed but does not load ({' '.join(str(error).split())}); install what it lacks, "
            "on Debian or Ubuntu with: apt install libegl1 libgl1 libidn2-0 libusb-1.0-0"
        ) from error
    return open3d


def to_open3d(mesh: LabelledMesh, planes: Sequence[Plane]) -> Any:
    """The planes' mesh as one `open3d.geometry.TriangleMesh`, with their colours and normals on its vertices."""
    open3d = import_open3d()
    vectors = open3d.utility.Vector3dVector
    per_plane = np.array([[plane.normal, np.divide(plane.colour, 255)] for plane in planes]).reshape(-1, 2, 3)
    per_vertex = per_plane.repeat([len(plane.vertices) for plane in planes], axis=0)
    geometry = open3d.geometry.TriangleMesh(vectors(mesh.vertices), open3d.utility.Vector3iVector(mesh.faces))
    geometry.vertex_normals, geometry.vertex_colors = vectors(per_vertex[:, 0]), vectors(per_vertex[:, 1])
    return geometry
