"""The messages of a bag, through `rosbags`, with its faults turned into ours."""

import io
import os
import threading
import weakref
from collections import Counter
from collections.abc import Collection, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.capture.description import UnusableFrame

IMAGE, COMPRESSED_IMAGE = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
TRANSFORMS = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
ODOMETRY = "nav_msgs/msg/Odometry"
POSES = ("geometry_msgs/msg/PoseStamped", "geometry_msgs/msg/PoseWithCovarianceStamped")
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


@dataclass(frozen=True, slots=True)
class Place:
    """Where to find a message again."""

    topic: str
    logged_ns: int
    ordinal: int  # among the topic's messages that were logged at that time


def stamp_ns(header: Any, place: Place) -> int:
    """A publisher that leaves the stamp at zero gives only the time of recording."""
    return header.stamp.sec * 10**9 + header.stamp.nanosec or place.logged_ns


def frame_id(name: str) -> str:
    """tf2 drops the leading slash that tf allowed."""
    return name.lstrip("/")


class Bag:
    """Stays open until it is collected. Only `fetch` may be called from several threads."""

    def __init__(self, path: Path) -> None:
        try:
            from rosbags import rosbag1, rosbag2
        except ImportError as error:
            raise NeuralPlaneError(
                f"reading {path} needs neuralplane[ros]; in the clone, run pip install '.[ros]'"
            ) from error
        self.path = path
        self.damaged: set[Place] = set()
        self._is_ros1 = path.is_file() and path.suffix.lower() == ".bag"
        self._lock = threading.Lock()
        with self._guarded():
            self._reader = (rosbag1 if self._is_ros1 else rosbag2).Reader(_BoundedPath(path))
            self._reader.open()
            weakref.finalize(self, self._reader.close)
            self._types = {str(each.topic): each.msgtype for each in self._reader.connections}
            self._connections = [each for each in self._reader.connections if self._types[each.topic] == each.msgtype]
            self.counts = Counter[str]()
            for each in self._connections:
                self.counts[each.topic] += each.msgcount

    def topics(self, *types: str) -> list[str]:
        return sorted(topic for topic, kind in self._types.items() if kind in types and self.counts[topic])

    def messages(self, topics: Collection[str]) -> Iterator[tuple[Place, Any]]:
        """In the order of recording. Those that do not parse go into `damaged`."""
        last: dict[str, Place] = {}
        for topic, logged_ns, content in self._raw(topics):
            repeated = topic in last and last[topic].logged_ns == logged_ns
            place = last[topic] = Place(topic, logged_ns, last[topic].ordinal + 1 if repeated else 0)
            try:
                yield place, self._parse(topic, content)
            except UnusableFrame:
                self.damaged.add(place)

    def fetch(self, place: Place) -> Any:
        with self._lock, closing(self._raw([place.topic], place.logged_ns)) as logged:
            found = next(islice(logged, place.ordinal, None), None)
        if found is None:
            raise UnusableFrame(f"the index of {self.path.name} does not lead to its message on {place.topic}")
        return self._parse(place.topic, found[2])

    def _raw(self, topics: Collection[str], at_ns: int | None = None) -> Generator[tuple[str, int, bytes]]:
        # To rosbags, no connections means all of them.
        if connections := [each for each in self._connections if each.topic in topics]:
            with self._guarded():
                stop = None if at_ns is None else at_ns + 1
                for connection, logged_ns, content in self._reader.messages(connections, at_ns, stop):
                    if connection.topic in topics:
                        yield connection.topic, int(logged_ns), content

    def _parse(self, topic: str, content: bytes) -> Any:
        store = _typestore(self._is_ros1)
        kind = TRANSFORMS[0] if self._types[topic] in TRANSFORMS else self._types[topic]
        try:
            if self._is_ros1:
                return store.deserialize_ros1(content, kind)
            if content.startswith(ZSTD_MAGIC):  # one file of a folder whose metadata says that messages are compressed
                from compression import zstd

                content = zstd.decompress(content)
            return store.deserialize_cdr(content, kind)
        except Exception as error:
            raise UnusableFrame(f"its message on {topic} is corrupt") from error

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # on damaged input, rosbags lets out whatever its parsers and decompressors raise
            cause = " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__
            raise NeuralPlaneError(f"{self.path} cannot be read as a bag ({cause}); {self._remedy(cause)}") from error

    def _remedy(self, cause: str) -> str:
        if "Profile is not ros2" in cause:
            return "only MCAP files of ROS 2 messages are read, so name the bag that it was made from"
        if "open database" in cause and set(str(self.path)) & set("#?%"):  # rosbags opens it by an unescaped URI
            return "move it to a path without #, ? or %"
        repair = "`rosbag reindex`" if self._is_ros1 else "`ros2 bag reindex` or `mcap recover`"
        return f"copy it again, or repair it with {repair}"


@cache
def _typestore(is_ros1: bool) -> Any:
    """The standard definitions. Those in the bag are not needed, and older ROS 2 bags have none."""
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    if TRANSFORMS[0] not in store.types:
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TRANSFORMS[0]))
    return store


class _BoundedFile(io.BufferedReader):
    """Python allocates all that `read` asks for, and a damaged length asks for gigabytes."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size is not None and size > 2**20:
            size = min(size, max(os.fstat(self.fileno()).st_size - self.tell(), 0))
        return super().read(size)

    def readline(self, size: int | None = 4096, /) -> bytes:
        return super().readline(size)


class _BoundedPath(Path):
    def open(self, mode: str = "r", *args: Any, **options: Any) -> Any:  # type: ignore[override]
        return _BoundedFile(io.FileIO(self)) if mode == "rb" else super().open(mode, *args, **options)
