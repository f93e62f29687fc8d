"""The cameras that Agisoft Metashape exports as XML, beside their images."""

import math
import os
from collections import Counter
from functools import partial
from pathlib import Path, PureWindowsPath
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from neuralplane.base.capture import Dropped
from neuralplane.base.errors import NeuralPlaneError
from neuralplane.capture.description import NO_POSE, Description, Shot, UnusableFrame, check_frame_count
from neuralplane.capture.images import open_picture
from neuralplane.capture.lens import BROWN, Lens
from neuralplane.capture.listing import Finder, list_files, natural_order, unlisted_images
from neuralplane.capture.poses import rigid_pose
from neuralplane.capture.text import unreadable

IMAGE_FOLDERS = ["images", "photos", "", "images_2", "images_4", "images_8", "input", "color", "rgb", "frames"]
SENSOR_TYPES = ["frame", "fisheye", "equidistant_fisheye", "equisolid_fisheye"]
COEFFICIENTS = ["cx", "cy", "b1", "b2", "k1", "k2", "k3", "k4", "p1", "p2", "p3", "p4"]  # each is left out when 0
FAR = 10_000  # this many metres from the origin, the float32 of a mesh file rounds to a millimetre


def find(path: Path) -> Path | None:
    if path.is_file():
        return path if path.suffix.lower() == ".xml" else None
    files = [path / "cameras.xml", *list_files(path, [".xml"])[:20]]
    return next(filter(_is_export, files), None)


def describe(path: Path) -> Description:
    chunk = _read_chunk(path)
    cameras = [camera for camera in chunk.iterfind("cameras//camera") if camera.get("type") != "keyframe"]
    check_frame_count(len(cameras), path)
    sizes = Counter(camera.get("component_id") for camera in cameras if _why_unused(camera) is None)
    if not sizes:
        raise NeuralPlaneError(f"{path} has no aligned cameras; run Align Photos in Metashape and export them again")
    component = max(sizes, key=lambda each: sizes[each])
    notes = [f"used the largest of {len(sizes)} components, which share no frame or scale"] * (len(sizes) > 1)
    reasons = {
        camera: _why_unused(camera) or ("it is in another component" if camera.get("component_id") != component else "")
        for camera in cameras
    }

    used = {camera.get("sensor_id") for camera in cameras if not reasons[camera]}
    lenses, transform = {}, _transform(chunk, component)
    try:
        for sensor in chunk.iterfind("sensors/sensor"):
            if sensor.get("id") in used:
                lenses[sensor.get("id")], remarks = _lens(sensor, path)
                notes += remarks
        placement, scale = _placement(transform)
    except (ValueError, OverflowError, UnusableFrame) as error:
        raise NeuralPlaneError(f"{path} has a broken calibration or transform ({error}); export it again") from error
    if np.abs(placement[:3, 3]).max() > FAR:
        notes.append(f"the origin was moved to {placement[:3, 3].tolist()} of the file's world, to be near the room")
        placement[:3, 3] = 0
    scaled = transform.find("scale") is not None
    metric = scaled and _is_measured(chunk)
    if scaled and not metric:
        notes.append("the file's scale is not taken as metric: no scale bar or surveyed points in metres support it")

    folder, files = _images(path, chunk, cameras)
    shots, dropped = [], []
    for camera, file in zip(cameras, files, strict=True):
        name = _name(file, folder) if file else camera.get("label", "")
        lens = lenses.get(camera.get("sensor_id"))
        if reasons[camera] or lens is None:
            dropped.append(Dropped(name, reasons[camera] or "its sensor has no calibration"))
        else:
            shots.append(Shot(name, partial(open_picture, file), lens, partial(_pose, camera, placement, scale)))
    shots.sort(key=lambda shot: natural_order(shot.name))
    dropped += [Dropped(_name(file, folder), NO_POSE) for file in unlisted_images([file for file in files if file])]
    notes = list(dict.fromkeys(notes))
    return Description("Metashape", path, shots, metric, dropped, notes, calibrated_as_stored=True)


def _is_export(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(1024)
    return all(tag in head for tag in (b"<document", b"<chunk", b"<sensors"))


def _read_chunk(path: Path) -> Element:
    def refuse(*_: object) -> None:
        raise ValueError("it has a DOCTYPE, which Metashape never writes")  # only there can entities be declared

    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = builder.data, refuse
    try:
        parser.Parse(path.read_bytes(), True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise NeuralPlaneError(f"{path} cannot be read as XML ({error}); export the cameras again") from error
    except OSError as error:
        raise unreadable(path, error) from error
    chunk = builder.close().find("chunk[cameras]")
    if chunk is None:
        raise NeuralPlaneError(f"{path} holds no Metashape cameras; write them with File > Export > Export Cameras")
    return chunk


def _why_unused(camera: Element) -> str | None:
    if not _enabled(camera):
        return "it is disabled in Metashape"
    if camera.find("transform") is None:
        return "only its rig has a pose" if camera.get("master_id") else "Metashape did not align it"
    return None


def _enabled(element: Element) -> bool:
    return element.get("enabled") not in ("false", "0")


def _numbers(parent: Element, tag: str, default: list[float]) -> np.ndarray:
    text = parent.findtext(tag)
    values = np.array(default if text is None else text.split(), float)
    if len(values) != len(default) or not np.isfinite(values).all():
        raise ValueError(f"<{tag}> should hold {len(default)} finite number{'s' * (len(default) > 1)}")
    return values


def _lens(sensor: Element, path: Path) -> tuple[Lens | None, list[str]]:
    # A calibration that was held fixed is only 'initial'.
    calibration = next(iter(sensor.findall("calibration[@class='adjusted']") + sensor.findall("calibration")), None)
    kind = (sensor if calibration is None else calibration).get("type", "frame")
    if kind not in SENSOR_TYPES:
        raise NeuralPlaneError(f"{path} has a {kind} sensor, which is not supported; align frame or fisheye photos")
    if calibration is None:
        return None, []
    resolution = next(iter(calibration.findall("resolution") + sensor.findall("resolution")), None)
    if resolution is None or calibration.find("f") is None:
        raise ValueError("a sensor lacks <resolution> or <f>, as in early versions of PhotoScan")
    width, height = int(resolution.get("width", "")), int(resolution.get("height", ""))
    f, cx, cy, b1, b2, k1, k2, k3, k4, p1, p2, p3, p4 = (
        _numbers(calibration, tag, [0]).item() for tag in ["f", *COEFFICIENTS]
    )
    notes = ["the tangential terms p3 and p4 were ignored; optimise the cameras without them"] * bool(p3 or p4)
    if abs(b2) * height / 2 > abs(f):  # more than a pixel at the top and bottom of the image
        notes.append("a skew (b2) of more than a pixel was ignored; optimise the cameras without it")

    # Metashape's p1 is OpenCV's p2, and its principal point counts from the middle of the image.
    pinhole = partial(Lens, f + b1, f, (width - 1) / 2 + cx, (height - 1) / 2 + cy, (width, height))
    if kind == "frame":
        return pinhole(BROWN, (k1, k2, k3, k4, p2, p1)), notes
    if kind == "equisolid_fisheye":
        k1, k2, k3, k4 = _as_equidistant([k1, k2, k3, k4], widest=math.atan2(math.hypot(width, height) / 2, f))
    return pinhole("THIN_PRISM_FISHEYE", (k1, k2, p2, p1, k3, k4, 0.0, 0.0)), notes


def _as_equidistant(radial: list[float], widest: float) -> list[float]:
    """The radial terms in θ that do what these do in 2 sin(θ / 2), for angles θ up to the widest."""
    angle = np.linspace(0, widest, 50)
    radius = 2 * np.sin(angle / 2)
    bent = radius * np.polyval([*radial[::-1], 1], radius**2)
    terms = np.linalg.pinv(angle[:, None] ** [3, 5, 7, 9]) @ (bent - angle)
    return terms.round(9).tolist()  # the lens enters the fingerprint, which must not vary with the machine


def _transform(chunk: Element, component: str | None) -> Element:
    """What places a component in the world. The chunk's own transform is that of its active component."""
    for components in chunk.iterfind("components"):
        for each in components:
            if each.get("id") == component and (own := each.find("transform")) is not None:
                return own
        if component is not None and components.get("active_id", component) != component:
            return Element("transform")
    return next(chunk.iterfind("transform"), Element("transform"))


def _placement(transform: Element) -> tuple[np.ndarray, float]:
    """The rigid transform that follows the scale, and the scale."""
    rotation = _numbers(transform, "rotation", [1, 0, 0, 0, 1, 0, 0, 0, 1]).reshape(3, 3)
    scale = _numbers(transform, "scale", [1]).item()
    if scale <= 0:
        raise ValueError("<scale> is not positive")
    return rigid_pose(np.column_stack([rotation, _numbers(transform, "translation", [0, 0, 0])])), scale


def _is_measured(chunk: Element) -> bool:
    """Whether the scale was fitted to lengths, and not set by hand or by GPS tags, which are useless indoors."""

    def count(references: str) -> int:
        return sum(map(_enabled, chunk.iterfind(references)))

    system = chunk.findtext("reference", "").strip()
    local = system.startswith("LOCAL_CS")
    if local and 'UNIT["metre"' not in system:
        return False
    points = count("markers//marker/reference[@x]") + local * count("cameras//camera/reference[@x]")
    return points >= 3 or count("scalebars//scalebar/reference[@d]") > 0


def _pose(camera: Element, placement: np.ndarray, scale: float) -> np.ndarray:
    try:
        pose = rigid_pose(_numbers(camera, "transform", [0] * 16).reshape(4, 4))
    except ValueError as error:
        raise UnusableFrame(f"its pose cannot be read: {error}") from error
    pose[:3, 3] *= scale
    return placement @ pose


def _images(path: Path, chunk: Element, cameras: list[Element]) -> tuple[Path, list[Path | None]]:
    """The export has labels and no paths. A label is usually a file's stem, and a group's label is its folder."""
    finder = Finder()
    groups = {camera: group.get("label", "") for group in chunk.iterfind("cameras//group") for camera in group}

    def image(folder: Path, camera: Element) -> Path | None:
        label = PureWindowsPath(camera.get("label", ""))
        inner = dict.fromkeys([PureWindowsPath(groups.get(camera, "")).name, label.parent.name, ""])
        return next(filter(None, (finder.find(folder / name, label.name) for name in inner)), None)

    sample = cameras[:: len(cameras) // 20 + 1]
    folders = [path.absolute().parent / name for name in IMAGE_FOLDERS]
    hits = [sum(image(folder, camera) is not None for camera in sample) for folder in folders]
    if not any(hits):
        raise NeuralPlaneError(
            f"cannot find the images of {path}, such as {cameras[0].get('label')}; "
            "put them beside it, or in a folder named 'images' beside it"
        )
    folder = folders[hits.index(max(hits))]
    return folder, [image(folder, camera) for camera in cameras]


def _name(file: Path, folder: Path) -> str:
    return Path(os.path.relpath(file, folder)).as_posix()
