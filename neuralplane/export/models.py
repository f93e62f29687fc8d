"""Textured models as glTF and OBJ: metres, y up, the floor at y = 0, and one named node for each plane.

They lie beside the origin wherever the capture does, because glTF holds single precision.
"""

from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from PIL import Image
from trimesh.exchange.gltf import export_glb
from trimesh.exchange.obj import export_obj
from trimesh.visual.material import Material, PBRMaterial, SimpleMaterial

from neuralplane.export.floor_plan import SCALE_NOTES
from neuralplane.export.names import plain_name
from neuralplane.export.room_frame import room_from_world
from neuralplane.export.textures import Texture
from neuralplane.plane_map.model import PlaneMap
from neuralplane.plane_map.planes import Plane

Y_UP_FROM_ROOM = np.array([[1, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
UNLIT = "KHR_materials_unlit"  # the photos already hold the room's light
WHITE, BLACK = (255, 255, 255, 255), (0, 0, 0, 255)


def _name(plane: Plane) -> str:
    return f"{plane.kind}_{plane.id}"


def _picture(texture: Texture) -> Image.Image:
    image = Image.fromarray(texture.image)
    image.format, image.encoderinfo = "JPEG", {"quality": 92}  # for glTF; OBJ gets PNG files
    return image


def _scene(plane_map: PlaneMap, textures: dict[int, Texture], materials: list[Material]) -> trimesh.Scene:
    matrix = Y_UP_FROM_ROOM @ room_from_world(plane_map)
    scene = trimesh.Scene(metadata={"scale_source": plane_map.scale_source, "model_from_world": matrix.tolist()})
    for plane, material in zip(plane_map.planes, materials, strict=True):
        placed = plane.transformed(matrix)
        mesh = trimesh.Trimesh(
            placed.vertices,
            plane.faces,
            vertex_normals=np.tile(placed.normal, (len(placed.vertices), 1)),
            visual=trimesh.visual.TextureVisuals(textures[plane.id].uv(plane.vertices), material),
            metadata={"name": _name(plane), "plane_id": plane.id, "kind": plane.kind, "confidence": plane.confidence},
            process=False,
        )
        scene.add_geometry(mesh, node_name=_name(plane), geom_name=_name(plane))
    return scene


def _make_unlit(tree: dict[str, Any]) -> None:
    for material in tree.get("materials", ()):
        material["extensions"], tree["extensionsUsed"] = {UNLIT: {}}, [UNLIT]


def glb_file(plane_map: PlaneMap, textures: dict[int, Texture]) -> bytes:
    materials: list[Material] = [
        PBRMaterial(_name(x), baseColorTexture=_picture(textures[x.id]), metallicFactor=0, roughnessFactor=1)
        for x in plane_map.planes
    ]
    return export_glb(_scene(plane_map, textures, materials), include_normals=True, tree_postprocessor=_make_unlit)


def obj_files(plane_map: PlaneMap, textures: dict[int, Texture], path: Path) -> dict[Path, bytes]:
    """The pictures, in a folder of their own, then the MTL file, then the OBJ file at `path`."""
    materials: list[Material] = [
        SimpleMaterial(_picture(textures[x.id]), diffuse=WHITE, ambient=BLACK, specular=BLACK, name=_name(x))
        for x in plane_map.planes
    ]
    scene, stem = _scene(plane_map, textures, materials), plain_name(path.stem)
    header = (
        f"neuralplane. {SCALE_NOTES[plane_map.scale_source]}. model_from_world: {scene.metadata['model_from_world']}"
    )
    library, folder = f"{stem}.mtl", f"{stem}_textures"
    text, parts = export_obj(scene, include_normals=True, return_texture=True, mtl_name=library, header=header)
    files = {path.parent / folder / name: content for name, content in parts.items() if name != library}
    if library in parts:
        files[path.parent / library] = parts[library].replace(b"map_Kd ", f"map_Kd {folder}/".encode())
    return files | {path: text.encode()}
