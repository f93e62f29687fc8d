"""A ROS 1 bag, a ROS 2 bag or an MCAP file. Images are listed in one pass, and fetched again when asked for."""

from bisect import bisect_right
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from neuralplane.base.capture import Dropped
from neuralplane.base.errors import NeuralPlaneError
from neuralplane.capture.description import (
    MIN_FRAMES,
    Description,
    Layer,
    Picture,
    Shot,
    UnusableFrame,
    check_frame_count,
)
from neuralplane.capture.lens import Lens, Size
from neuralplane.capture.listing import files_named, list_files, only_file
from neuralplane.capture.readers import ros_pixels
from neuralplane.capture.readers.ros_calibration import read_calibration
from neuralplane.capture.readers.ros_cameras import GREY, Stream, find_streams, is_rectified, is_registered
from neuralplane.capture.readers.ros_frames import read_tree
from neuralplane.capture.readers.ros_messages import Bag, Place, stamp_ns
from neuralplane.capture.readers.ros_poses import Route, find_route, read_tracks
from neuralplane.capture.trajectory import nearest

FORMAT = "ROS bag"
SUFFIXES = (".bag", ".mcap", ".db3")
INFO_LAG_NS = 5_000_000  # by which a camera_info may be stamped later than its image


@dataclass(frozen=True)
class Camera:
    colour: Stream
    route: Route | None
    depth: Stream | None


@dataclass(frozen=True, slots=True)
class Entry:
    """What is kept of an image message."""

    stamp_ns: int
    place: Place
    size: Size
    digest: bytes


@dataclass
class Index:
    colours: list[Entry] = field(default_factory=list)
    depths: list[Entry] = field(default_factory=list)
    lenses: list[tuple[int, Lens]] = field(default_factory=list)  # each from its stamp on
    dropped: list[Dropped] = field(default_factory=list)

    def lens_at(self, stamp: int) -> Lens | None:
        changes = bisect_right(self.lenses, stamp + INFO_LAG_NS, key=lambda change: change[0])
        return self.lenses[max(changes - 1, 0)][1] if self.lenses else None


def find(path: Path) -> Path | None:
    folder = path.parent if path.name == "metadata.yaml" else path
    return folder if _is_ros2_folder(folder) else files_named(path, SUFFIXES)


def describe(found: Path) -> Description:
    bag = Bag(found if _is_ros2_folder(found) else only_file(found, SUFFIXES))
    camera, notes = _choose_camera(bag)
    check_frame_count(bag.counts[camera.colour.topic], bag.path)
    index = _index(bag, camera)
    depth_times = np.array([entry.stamp_ns / 1e9 for entry in index.depths])
    shots = []
    for entry in index.colours:
        picture = Picture(partial(_colour, bag, entry), partial(bytes, entry.digest), entry.size)
        time = entry.stamp_ns / 1e9
        pose = partial(camera.route.at, time) if camera.route else None
        paired = nearest(depth_times, time)
        depth = None if paired is None else _depth_layer(bag, index.depths[paired], camera)
        lens = index.lens_at(entry.stamp_ns)
        shots.append(Shot(_name(entry.stamp_ns), partial(_itself, picture), lens, pose, depth=depth))
    if camera.depth and (lacking := sum(shot.depth is None for shot in shots)):
        notes.append(f"{lacking} of {len(shots)} images have no depth near their time on {camera.depth.topic}")
    if bag.damaged:
        topics = ", ".join(sorted({place.topic for place in bag.damaged}))
        notes.append(f"corrupt messages on {topics} were left out ({len(bag.damaged)} in all)")
    posed = camera.route is not None
    return Description(FORMAT, bag.path, shots, posed, index.dropped, notes, posed=posed, is_video=not posed)


def _is_ros2_folder(folder: Path) -> bool:
    return (folder / "metadata.yaml").is_file() and bool(list_files(folder, [".mcap", ".db3", ".zstd"]))


def _choose_camera(bag: Bag) -> tuple[Camera, list[str]]:
    streams, faults = find_streams(bag)
    pictures = [stream for stream in streams if stream.is_picture]
    if not pictures:
        cause = next((f"on {topic}, {fault}" for topic, fault in faults.items()), "no topic holds any")
        raise NeuralPlaneError(
            f"{bag.path} has no colour or grey images that can be read ({cause}); "
            "record the camera as sensor_msgs/Image, or as CompressedImage in JPEG or PNG"
        )
    depths = [stream for stream in streams if stream.is_depth]
    depths.sort(key=lambda stream: ("depth" not in stream.topic.lower(), -bag.counts[stream.topic]))
    tree, tracks = read_tree(bag), read_tracks(bag)
    cameras = []
    for colour in pictures:
        route = find_route(tree, tracks, colour.frame, colour.info_frame) if colour.calibration else None
        if route:
            shift = np.eye(4)
            shift[:2, 3] = colour.shift
            route = replace(route, frame_from_camera=route.frame_from_camera @ shift)
        registered = (depth for depth in depths if is_registered(depth, colour, tree))
        cameras.append(Camera(colour, route, next(registered, None)))
    camera = max(cameras, key=partial(_merit, bag))
    return camera, _notes(camera, pictures, depths, faults)


def _merit(bag: Bag, camera: Camera) -> tuple[int, ...]:
    colour = camera.colour
    return (
        bag.counts[colour.topic] >= MIN_FRAMES,
        camera.route is not None,
        colour.encoding not in GREY,
        camera.depth is not None,
        colour.calibration is not None and not any(colour.calibration.baseline),
        bag.counts[colour.topic].bit_length(),  # a few lost messages do not count
        is_rectified(colour.topic),
        colour.size[0] * colour.size[1],
    )


def _notes(camera: Camera, pictures: list[Stream], depths: list[Stream], faults: dict[str, str]) -> list[str]:
    colour, notes = camera.colour, []
    if others := [stream.topic for stream in pictures if stream is not colour]:
        notes.append(f"used {colour.topic}; to use {' or '.join(others)} instead, copy the bag without the others")
    notes += [f"{topic} is not used: {fault}" for topic, fault in faults.items()]
    if camera.route:
        notes += camera.route.notes
    elif colour.calibration is None:
        notes.append(f"{colour.topic} has no calibrated camera_info, so its cameras are recovered from the images")
    else:
        frame = colour.frame or "the camera"
        notes.append(f"no /tf, odometry or pose topic moves {frame}, so its cameras are recovered from the images")
    if depths and not camera.depth:
        topics = ", ".join(depth.topic for depth in depths)
        notes.append(f"the depth on {topics} is not used, as it is not registered to {colour.topic}")
    return notes


def _index(bag: Bag, camera: Camera) -> Index:
    index, colour = Index(), camera.colour
    topics = [colour.topic, colour.info_topic, *([camera.depth.topic] if camera.depth else [])]
    for place, message in bag.messages(topics):
        stamp = stamp_ns(message.header, place)
        if place.topic == colour.info_topic:
            if calibration := read_calibration(message, is_rectified(colour.topic)):
                lens = calibration.lens(place.topic)
                if not index.lenses or index.lenses[-1][1] != lens:
                    index.lenses.append((stamp, lens))
            continue
        try:
            entry = Entry(stamp, place, ros_pixels.image_size(message), ros_pixels.digest(message))
            (index.colours if place.topic == colour.topic else index.depths).append(entry)
        except UnusableFrame as error:
            if place.topic == colour.topic:
                index.dropped.append(Dropped(_name(stamp), str(error)))
            else:
                bag.damaged.add(place)
    lost = sorted(place.logged_ns for place in bag.damaged if place.topic == colour.topic)
    index.dropped += [Dropped(_name(logged_ns), "its message is corrupt") for logged_ns in lost]
    index.colours.sort(key=lambda entry: entry.stamp_ns)
    index.depths.sort(key=lambda entry: entry.stamp_ns)
    index.lenses.sort(key=lambda change: change[0])
    return index


def _name(stamp: int) -> str:
    return f"{stamp // 10**9}.{stamp % 10**9:09d}.png"


def _itself(picture: Picture) -> Picture:
    return picture


def _colour(bag: Bag, entry: Entry) -> np.ndarray:
    return ros_pixels.colour(_fetch(bag, entry))


def _depth_layer(bag: Bag, entry: Entry, camera: Camera) -> Layer:
    scale = 1 if camera.depth and camera.depth.encoding == "32fc1" else 1000
    return Layer(lambda: ros_pixels.depth(_fetch(bag, entry)), partial(bytes, entry.digest), depth_scale=scale)


def _fetch(bag: Bag, entry: Entry) -> object:
    message = bag.fetch(entry.place)
    if ros_pixels.digest(message) != entry.digest:
        raise UnusableFrame(f"its message on {entry.place.topic} has changed since the bag was opened")
    return message
