"""A plane map as Open3D geometry."""

from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from neuralplane.base.errors import NeuralPlaneError

if TYPE_CHECKING:
    from neuralplane.plane_map.model import PlaneMap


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


def to_open3d(plane_map: "PlaneMap") -> Any:
    """One `open3d.geometry.TriangleMesh`, whose vertices are those of `to_mesh()`, with colours and normals."""
    open3d, mesh = import_open3d(), plane_map.to_mesh()
    vectors, planes = open3d.utility.Vector3dVector, plane_map.planes
    per_plane = np.array([[plane.normal, np.divide(plane.colour, 255)] for plane in planes]).reshape(-1, 2, 3)
    per_vertex = per_plane.repeat([len(plane.vertices) for plane in planes], axis=0)
    geometry = open3d.geometry.TriangleMesh(vectors(mesh.vertices), open3d.utility.Vector3iVector(mesh.faces))
    geometry.vertex_normals, geometry.vertex_colors = vectors(per_vertex[:, 0]), vectors(per_vertex[:, 1])
    return geometry
