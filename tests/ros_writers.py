"""Bags, written with the writers of `rosbags`. This shares no code with the reader."""

import struct
from functools import cache

import cv2
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

CONTAINERS = ["bag", "mcap", "db3"]
START_NS = 1_700_000_000 * 10**9
OPTICAL = "camera_color_optical_frame"
COLOUR, INFO = "/camera/color/image_raw", "/camera/color/camera_info"
DEPTH = "/camera/aligned_depth_to_color/image_raw"


def rigid(position=(0, 0, 0), roll_pitch_yaw=(0, 0, 0)):
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_euler("xyz", roll_pitch_yaw).as_matrix(), position
    return pose


TO_OPTICAL = rigid(roll_pitch_yaw=(-np.pi / 2, 0, -np.pi / 2))  # as robot descriptions give it
MOUNT = rigid((0.2, -0.05, 0.6), (0.02, 0.3, -0.4))  # of camera_link on base_link


@cache
def _store(is_ros1):
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_JAZZY)
    if is_ros1:
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage"))
    return store


class Recording:
    """Collects messages. Times are seconds from the start, and images take longer than the rest to be logged."""

    def __init__(self, container="mcap"):
        self.container, self.is_ros1, self.entries = container, container == "bag", []
        self.store = _store(self.is_ros1)

    def make(self, kind, *fields):
        return self.store.types[kind.replace("/", "/msg/")](*fields)

    def header(self, time, frame):
        stamp = self.make("builtin_interfaces/Time", *divmod(START_NS + round(time * 1e9), 10**9))
        return self.make("std_msgs/Header", *[0] * self.is_ros1, stamp, frame)

    def add(self, topic, time, message):
        serialize = self.store.serialize_ros1 if self.is_ros1 else self.store.serialize_cdr
        content = bytes(serialize(message, message.__msgtype__))
        delay = 0.3 if message.__msgtype__.endswith("Image") else 0.01
        self.entries.append([START_NS + round((time + delay) * 1e9), topic, message.__msgtype__, content])

    def image(self, topic, time, pixels, encoding="rgb8", frame=OPTICAL, padding=0):
        rows = np.ascontiguousarray(pixels).reshape(len(pixels), -1).view(np.uint8)
        rows = np.pad(rows, [(0, 0), (0, padding)])
        fields = *pixels.shape[:2], encoding, int(pixels.dtype.byteorder == ">"), rows.shape[1], rows.ravel()
        self.add(topic, time, self.make("sensor_msgs/Image", self.header(time, frame), *fields))

    def compressed(self, topic, time, content, form, frame=OPTICAL):
        data = np.frombuffer(content, np.uint8)
        self.add(topic, time, self.make("sensor_msgs/CompressedImage", self.header(time, frame), form, data))

    def info(self, topic, time, k, size, frame=OPTICAL, model="plumb_bob", d=(0,) * 5, p=None, roi=(0, 0, 0, 0)):
        """`roi` is x, y, height and width."""
        p = np.c_[k, np.zeros(3)] if p is None else p
        arrays = (np.array(each, float).ravel() for each in (d, k, np.eye(3), p))
        fields = *size[::-1], model, *arrays, 0, 0, self.make("sensor_msgs/RegionOfInterest", *roi, False)
        self.add(topic, time, self.make("sensor_msgs/CameraInfo", self.header(time, frame), *fields))

    def _parts(self, pose, position_kind):
        quaternion = Rotation.from_matrix(pose[:3, :3]).as_quat()
        return self.make(position_kind, *pose[:3, 3]), self.make("geometry_msgs/Quaternion", *quaternion)

    def transform(self, time, parent, child, pose, topic="/tf"):
        transform = self.make("geometry_msgs/Transform", *self._parts(pose, "geometry_msgs/Vector3"))
        stamped = self.make("geometry_msgs/TransformStamped", self.header(time, parent), child, transform)
        self.add(topic, time, self.make("tf2_msgs/TFMessage", [stamped]))

    def static(self, parent, child, pose):
        self.transform(-5, parent, child, pose, "/tf_static")

    def mount(self):
        self.static("base_link", "camera_link", MOUNT)
        self.static("camera_link", OPTICAL, TO_OPTICAL)

    def pose(self, topic, time, parent, pose, child=None):
        """Odometry if there is a child, and otherwise PoseStamped."""
        header = self.header(time, parent)
        placed = self.make("geometry_msgs/Pose", *self._parts(pose, "geometry_msgs/Point"))
        if child is None:
            return self.add(topic, time, self.make("geometry_msgs/PoseStamped", header, placed))
        still = self.make("geometry_msgs/Twist", *[self.make("geometry_msgs/Vector3", 0, 0, 0)] * 2)
        placed = self.make("geometry_msgs/PoseWithCovariance", placed, np.zeros(36))
        twist = self.make("geometry_msgs/TwistWithCovariance", still, np.zeros(36))
        self.add(topic, time, self.make("nav_msgs/Odometry", header, child, placed, twist))

    def save(self, path, compression=None):
        """Returns a ROS 1 bag's file, or a ROS 2 bag's folder."""
        if self.is_ros1:
            writer = rosbag1.Writer(path := path.with_suffix(".bag"))
            if compression:
                writer.set_compression(writer.CompressionFormat[compression])
        else:
            plugin = rosbag2.StoragePlugin["MCAP" if self.container == "mcap" else "SQLITE3"]
            writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)
            if compression:
                writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
        with writer:
            connections = {}
            for logged, topic, kind, content in sorted(self.entries, key=lambda entry: entry[0]):
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, kind, **_definition(self.is_ros1, kind))
                writer.write(connections[topic], logged, content)
        return path


@cache
def _definition(is_ros1, kind):
    store = _store(is_ros1)
    text, md5 = store.generate_msgdef(kind, ros_version=1 if is_ros1 else 2)
    return {"msgdef": text} | ({"md5sum": md5} if is_ros1 else {"rihs01": store.hash_rihs01(kind)})


def millimetres(depth):
    return np.rint(depth * 1000).astype("<u2")


def encoded(pixels, suffix=".png"):
    """As OpenCV writes it, so colour is taken for BGR."""
    return cv2.imencode(suffix, np.ascontiguousarray(pixels))[1].tobytes()


def compressed_depth(depth, encoding, codec):
    a = b = 0
    values = millimetres(depth)
    if encoding == "32FC1":
        a, b = 100 * 101, 1 - 100 * 101 / 10
        values = np.where(depth > 0, a / depth.clip(0.1) + b, 0).astype(np.uint16)
    return struct.pack("<iff", 0, a, b) + (_rvl(values) if codec == "rvl" else encoded(values))


def _rvl(values):
    numbers, previous, rest = [], 0, values.ravel().tolist()
    while rest:
        zeros = next((at for at, value in enumerate(rest) if value), len(rest))
        end = next((at for at in range(zeros, len(rest)) if not rest[at]), len(rest))
        numbers += [zeros, end - zeros]
        for value in rest[zeros:end]:
            numbers.append(2 * (value - previous) if value >= previous else 2 * (previous - value) - 1)
            previous = value
        rest = rest[end:]
    digits = ""
    for number in numbers:
        *low, high = f"{number:o}"[::-1]
        digits += "".join(f"{int(digit) + 8:x}" for digit in low) + high
    words = [int(digits[at : at + 8].ljust(8, "0"), 16) for at in range(0, len(digits), 8)]
    return struct.pack(f"<II{len(words)}I", *values.shape[::-1], *words)


def record(views, container="mcap", colour=True, depth=True, info=True):
    """A robot with a depth camera. Depth lags colour by 11 ms, and two poses lie 4 ms either side of each image."""
    recording = Recording(container)
    recording.mount()
    for number, view in enumerate(views):
        time = 0.25 * number
        if colour:
            recording.image(COLOUR, time, view.colour)
        if info:
            recording.info(INFO, time, view.intrinsics, view.size)
        if depth:
            recording.image(DEPTH, time + 0.011, millimetres(view.depth), "16UC1")
        for side in -1, 1:
            pose = view.pose @ np.linalg.inv(MOUNT @ TO_OPTICAL)
            pose[:3, :3] = pose[:3, :3] @ Rotation.from_rotvec([0, 0.01 * side, 0]).as_matrix()
            pose[:3, 3] += 0.01 * side
            recording.transform(time + 0.004 * side, "odom", "base_link", pose)
    return recording


def write_bag(views, folder, container="mcap", compression=None):
    folder.mkdir(parents=True, exist_ok=True)
    return record(views, container).save(folder / "walk", compression)
