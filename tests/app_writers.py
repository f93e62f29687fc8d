"""Writers of the exports of Polycam, Record3D and Metashape. They share no code with the readers.

Each takes a list of `View`s and a folder, and returns the path to read.
"""

import json

import cv2
import lzfse
import numpy as np
import OpenEXR
from capture_writers import save_image, save_text
from scipy.spatial.transform import Rotation

LOCAL_METRES = 'LOCAL_CS["Local Coordinates (m)",LOCAL_DATUM["Local Datum",0],UNIT["metre",1,AUTHORITY["EPSG","9001"]]]'


def lidar_depth(view):
    """Half the size of the image."""
    return cv2.resize(view.depth, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_NEAREST_EXACT)


def _confidence(depth, levels):
    """Low in the first two rows, medium in the next two and high below."""
    confidence = np.full(depth.shape, levels[2], np.uint8)
    confidence[:2], confidence[2:4] = levels[:2]
    return confidence


def _arkit(pose):
    """The camera looks along -z, with y up."""
    right, down, forward, position = pose[:3].T
    return np.column_stack([right, -down, -forward, position])


def _coefficients(view):
    return view.intrinsics[[0, 1, 0, 1], [0, 1, 2, 2]].tolist()


def write_polycam(views, folder, corrected=True):
    """Times gain a digit after the second frame. If corrected, the raw poses are off and the raw images inverted."""
    keyframes = folder / "keyframes"
    for number, view in enumerate(views):
        time, pose, depth = 999_400_000 + 400_000 * number, _arkit(view.pose), lidar_depth(view)
        sets = {"": (pose, view.colour)}
        if corrected:
            sets = {"corrected_": sets[""], "": (pose + np.array([0, 0, 0, 1]), 255 - view.colour)}
        for prefix, (rows, colour) in sets.items():
            camera = dict(zip(["fx", "fy", "cx", "cy"], _coefficients(view), strict=True))
            camera |= {"width": view.size[0], "height": view.size[1], "blur_score": 143.5}
            camera |= {f"t_{row}{column}": value for (row, column), value in np.ndenumerate(rows)}
            save_text(keyframes / f"{prefix}cameras/{time}.json", json.dumps(camera, sort_keys=True))
            save_image(keyframes / f"{prefix}images/{time}.jpg", colour)
        save_image(keyframes / f"depth/{time}.png", np.rint(depth * 1000).astype(np.uint16))
        save_image(keyframes / f"confidence/{time}.png", _confidence(depth, (0, 127, 255)))
    save_image(folder / "thumbnail.jpg", views[0].colour)
    return folder


def _record3d_metadata(views, per_frame):
    """Without `per_frame`, as early versions of the app write it."""
    poses = [_arkit(view.pose) for view in views]
    fx, fy, cx, cy = _coefficients(views[0])
    metadata = {
        "poses": [[*Rotation.from_matrix(pose[:, :3]).as_quat(), *pose[:, 3]] for pose in poses],
        "K": [fx, 0, 0, 0, fy, 0, cx, cy, 1],
        "w": views[0].size[0],
        "h": views[0].size[1],
        "fps": 60,
    }
    if per_frame:
        metadata["dh"], metadata["dw"] = lidar_depth(views[0]).shape
        metadata["perFrameIntrinsicCoeffs"] = [_coefficients(view) for view in views]
        metadata["frameTimestamps"] = [number / 60 for number in range(len(views))]
        metadata |= {"cameraType": 1, "initPose": [0, 0, 0, 1, 0, 0, 0]}
    return json.dumps(metadata)


def write_record3d_exr(views, folder, per_frame=True, channels="R", dtype=np.float32):
    """The first of the channels holds the depth."""
    save_text(folder / "metadata.json", _record3d_metadata(views, per_frame))
    (folder / "depth").mkdir(exist_ok=True)
    for number, view in enumerate(views):
        save_image(folder / f"rgb/{number}.jpg", view.colour)
        planes = {name: lidar_depth(view).astype(dtype) * (name == channels[0]) for name in channels}
        OpenEXR.File({"compression": OpenEXR.ZIP_COMPRESSION}, planes).write(str(folder / f"depth/{number}.exr"))
    return folder


def write_r3d(views, folder, per_frame=True):
    """Unzipped. Where there is no reading, the depth is NaN."""
    save_text(folder / "metadata", _record3d_metadata(views, per_frame))
    for number, view in enumerate(views):
        save_image(folder / f"rgbd/{number}.jpg", view.colour)
        depth = lidar_depth(view).astype("<f4")
        depth[depth == 0] = np.nan
        (folder / f"rgbd/{number}.depth").write_bytes(lzfse.compress(depth.tobytes()))
        (folder / f"rgbd/{number}.conf").write_bytes(lzfse.compress(_confidence(depth, (0, 1, 2)).tobytes()))
    return folder


def _spaced(values):
    return " ".join(f"{value:.16e}" for value in np.ravel(values))


def _metashape_sensor(number, view, kind, terms):
    (width, height), (fx, fy, cx, cy) = view.size, view.pinhole
    values = {"f": fy, "cx": cx - width / 2, "cy": cy - height / 2, "b1": fx - fy} | terms
    resolution = f'<resolution width="{width}" height="{height}"/>'
    adjusted = "".join(f"<{tag}>{value}</{tag}>" for tag, value in values.items() if value)
    return (
        f'<sensor id="{number}" label="unknown" type="{kind}">{resolution}\n'
        f'<calibration type="{kind}" class="initial">{resolution}<f>{width}</f></calibration>\n'
        f'<calibration type="{kind}" class="adjusted">{resolution}{adjusted}</calibration></sensor>\n'
    )


def write_metashape(views, folder, kind="frame", terms=None, similarity=None, held_by=("component",), groups=None):
    """One sensor for each camera, and cameras in reverse order.

    `similarity` is the rotation, translation and scale that take the stored cameras to those of the views. `groups`
    names each view's group, which is also its folder; the numbers of the files start again in each.
    """
    rotation, translation, scale = similarity or (np.eye(3), np.zeros(3), 1.0)
    sensors, members = "", {}
    for number, (view, group) in enumerate(zip(views, groups or [""] * len(views), strict=True)):
        label = f"IMG_{9 + len(members.setdefault(group, []))}"
        save_image(folder / "images" / group / f"{label}.JPG", view.colour)
        stored = np.eye(4)
        stored[:3, :3] = rotation.T @ view.pose[:3, :3]
        stored[:3, 3] = rotation.T @ (view.pose[:3, 3] - translation) / scale
        sensors += _metashape_sensor(number, view, kind, terms or {})
        members[group].append(
            f'<camera id="{number}" sensor_id="{number}" component_id="0" label="{label}">'
            f"<transform>{_spaced(stored)}</transform><orientation>1</orientation></camera>\n"
        )
    cameras = "".join(
        f'<group label="{group}" type="folder">{"".join(listed[::-1])}</group>' if group else "".join(listed[::-1])
        for group, listed in members.items()
    )
    transform = (
        f'<transform><rotation locked="false">{_spaced(rotation)}</rotation>'
        f'<translation locked="false">{_spaced(translation)}</translation>'
        f'<scale locked="true">{scale}</scale></transform>'
    )
    component, chunk = (transform if similarity and holder in held_by else "" for holder in ("component", "chunk"))
    save_text(
        folder / "cameras.xml",
        '<?xml version="1.0" encoding="UTF-8"?>\n<document version="2.0.0">\n<chunk label="Chunk 1" enabled="true">\n'
        f"<sensors>\n{sensors}</sensors>\n"
        f'<components active_id="0"><component id="0" label="Component 1">{component}</component></components>\n'
        f"<cameras>\n{cameras}</cameras>\n{chunk}<reference>{LOCAL_METRES}</reference>\n</chunk>\n</document>\n",
    )
    return folder


def metashape_projection(x, y, view, kind, terms):
    """Where a ray (x, y, 1) meets the image, by the equations of Agisoft's manual; the top-left pixel's centre is 0."""
    k1, k2, k3, k4, p1, p2 = (terms[name] for name in ("k1", "k2", "k3", "k4", "p1", "p2"))
    tangent = np.hypot(x, y)
    angle = np.arctan(tangent)
    r = {"frame": tangent, "equisolid_fisheye": 2 * np.sin(angle / 2)}.get(kind, angle)
    x, y = x * r / tangent, y * r / tangent
    radial = 1 + k1 * r**2 + k2 * r**4 + k3 * r**6 + k4 * r**8
    bent_x = x * radial + p1 * (r**2 + 2 * x**2) + 2 * p2 * x * y
    bent_y = y * radial + p2 * (r**2 + 2 * y**2) + 2 * p1 * x * y
    fx, fy, cx, cy = _coefficients(view)
    return cx + fx * bent_x, cy + fy * bent_y
