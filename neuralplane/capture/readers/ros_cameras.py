"""A bag's image topics: which are colour and which are depth, and which belong together."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import islice
from typing import Any

import numpy as np

from neuralplane.capture.description import UnusableFrame
from neuralplane.capture.lens import Size, same_shape
from neuralplane.capture.readers import ros_pixels
from neuralplane.capture.readers.ros_calibration import Calibration, read_calibration
from neuralplane.capture.readers.ros_frames import Tree
from neuralplane.capture.readers.ros_messages import CAMERA_INFO, COMPRESSED_IMAGE, IMAGE, Bag, frame_id

TRIES = 5  # of a topic's first messages, as a driver may start with empty ones
# These share their encodings with depth.
NOT_DEPTH = re.compile(r"(?<![a-z])ir(?![a-z])|infra|confidence|disparity|amplitude|intensity|thermal|label|segment")
GREY = ("mono8", "mono16", "8uc1")


@dataclass(frozen=True)
class Stream:
    """An image topic, going by its first sound message."""

    topic: str
    frame: str
    encoding: str
    size: Size
    info_topic: str = ""
    info_frame: str = ""
    calibration: Calibration | None = None
    shift: tuple[float, float] = (0.0, 0.0)  # of the camera from its frame's origin, along the image's x and y

    @property
    def is_depth(self) -> bool:
        name = self.topic.lower()
        named = self.encoding in ("mono16", "png") and "depth" in name and not re.search("color|rgb", name)
        return (self.encoding in ("16uc1", "32fc1") or named) and not NOT_DEPTH.search(name)

    @property
    def is_picture(self) -> bool:
        return not self.is_depth and self.encoding not in ("16uc1", "32fc1")


def is_rectified(topic: str) -> bool:
    return bool(re.search("(?<![a-z])(rect|undistort)", topic.lower()))


def find_streams(bag: Bag) -> tuple[list[Stream], dict[str, str]]:
    """Also returns why each of the other image topics cannot be read."""
    infos = {}
    for topic in bag.topics(CAMERA_INFO):
        for _, info in islice(bag.messages([topic]), TRIES):
            if read_calibration(info, rectified=True):
                infos[topic] = info
                break
    streams, faults = [], {}
    for topic in bag.topics(IMAGE, COMPRESSED_IMAGE):
        faults[topic] = "its messages are corrupt"
        for _, image in islice(bag.messages([topic]), TRIES):
            try:
                streams.append(_stream(topic, image, infos))
                del faults[topic]
                break
            except UnusableFrame as error:
                faults[topic] = str(error)
    return streams, faults


def is_registered(depth: Stream, colour: Stream, tree: Tree) -> bool:
    """Whether the depth was taken from the colour camera's place, through its lens."""
    offset = tree.fixed(colour.frame, depth.frame)
    if offset is None or not np.allclose(offset, np.eye(4), atol=1e-3) or not same_shape(depth.size, colour.size):
        return False
    if depth.calibration is None or colour.calibration is None:
        return depth.frame == colour.frame != "" and depth.calibration is colour.calibration
    return np.allclose(depth.shift, colour.shift, atol=1e-3) and colour.calibration.matches(depth.calibration)


def _stream(topic: str, image: Any, infos: dict[str, Any]) -> Stream:
    frame, encoding, size = frame_id(image.header.frame_id), ros_pixels.encoding(image), ros_pixels.image_size(image)
    frames = {name: frame_id(info.header.frame_id) for name, info in infos.items()}
    info_topic = _info_topic(topic, frame, frames)
    if info_topic is None:
        return Stream(topic, frame, encoding, size)
    calibration = read_calibration(infos[info_topic], is_rectified(topic))
    # The second camera of a stereo pair should name the frame of the first. Some drivers give it its own.
    firsts = [
        frames[name]
        for name, info in infos.items()
        if (other := read_calibration(info, rectified=True)) and not any(other.baseline)
    ]
    shift = calibration.baseline if calibration and (frame in firsts or "left" in frame) else (0.0, 0.0)
    return Stream(topic, frame, encoding, size, info_topic, frames[info_topic], calibration, shift)


def _info_topic(topic: str, frame: str, frames: dict[str, str]) -> str | None:
    """`camera_info` beside the image's topic, as image_transport has it, or else the closest name in its frame."""
    beside = re.sub("[^/]*(/compressed|/compressedDepth)?$", "camera_info", topic, count=1)
    if beside in frames:
        return beside
    same_frame = [name for name in frames if frames[name] == frame]
    return max(same_frame, key=lambda name: SequenceMatcher(None, name, beside).ratio(), default=None)
