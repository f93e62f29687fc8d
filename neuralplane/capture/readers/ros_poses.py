"""Where a camera was: which of a bag's poses to follow, and how they lead to its optical frame."""

import re
from array import array
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from neuralplane.base.geometry import BODY_FROM_OPTICAL
from neuralplane.capture.readers.ros_frames import Chain, Link, Tree, pose_row, short_name
from neuralplane.capture.readers.ros_messages import ODOMETRY, POSES, Bag, frame_id, stamp_ns

WISHES = re.compile("goal|setpoint|target|initialpose|waypoint", re.IGNORECASE)  # poses that the robot was never in


@dataclass(frozen=True)
class Route:
    chain: Chain  # to a frame of the camera, from the fixed frame or from the body that `track` follows
    frame_from_camera: np.ndarray
    notes: tuple[str, ...]
    track: Link | None = None

    def at(self, time: float) -> np.ndarray:
        with np.errstate(all="ignore"):  # a pose that overflows is refused later
            pose = self.chain.at(time) @ self.frame_from_camera
            return self.track.at(time) @ pose if self.track else pose


def read_tracks(bag: Bag) -> dict[str, Link]:
    """The pose topics that move, best first. Only Odometry says what it is the pose of; the others have no child."""
    odometry = bag.topics(ODOMETRY)
    rows: dict[tuple[str, str, str], array[float]] = defaultdict(lambda: array("d"))
    for place, message in bag.messages([topic for topic in bag.topics(ODOMETRY, *POSES) if not WISHES.search(topic)]):
        pose = message.pose if message.__msgtype__ == POSES[0] else message.pose.pose
        child = frame_id(message.child_frame_id) if place.topic in odometry else ""
        row = pose_row(stamp_ns(message.header, place), pose.position, pose.orientation)
        rows[place.topic, frame_id(message.header.frame_id), child].extend(row)
    tracks: dict[str, Link] = {}
    for key in sorted(rows, key=lambda key: (not key[2], -len(rows[key]), key)):
        if (link := Link(key[1], key[2], rows[key])).moves:
            tracks.setdefault(key[0], link)
    return tracks


def find_route(tree: Tree, tracks: dict[str, Link], image_frame: str, info_frame: str) -> Route | None:
    frame, frame_from_camera, remarks = _optical_frame(tree, image_frame or info_frame, info_frame)
    root = tree.ancestors(frame)[-1]
    world = tree.find("map", frame) or tree.find("odom", frame)
    chain = tree.chain(world or root, frame)
    # A tree whose root has odometry moves only by the robot's joints.
    if chain and chain.moves and (world or all(track.child != root for track in tracks.values())):
        return Route(chain, frame_from_camera, (f"poses are from /tf, of {frame} in {world or root}", *remarks))

    for topic, track in tracks.items():
        body = track.child or tree.find("base_link", frame) or root
        if mount := tree.chain(body, frame):
            whose = f"of {body}" if track.child else f"taken to be of {body}"
            note = f"poses are from {topic}, {whose} in {track.parent or 'an unnamed frame'}"
            return Route(mount, frame_from_camera, (note, *remarks), track)
    return None


def _optical_frame(tree: Tree, frame: str, info_frame: str) -> tuple[str, np.ndarray, list[str]]:
    """A frame of the tree, the camera's pose in it, and a note of any guess.

    An image should name its optical frame, but simulators and some drivers name the camera's body.
    """
    if "optical" in frame:
        return frame, np.eye(4), []
    if "optical" in info_frame and tree.chain(frame, info_frame):
        return info_frame, np.eye(4), [f"the images name {frame}, so {info_frame} of their camera_info was used"]
    if not _is_body(tree, frame):
        return frame, np.eye(4), [f"{frame} is taken to be an optical frame, with z forward and y down"]
    below = [each for each in sorted(tree.links) if "optical" in each and frame in tree.ancestors(each)]
    below = [each for each in below if re.search("color|rgb", each)] or below
    if len(below) == 1 and tree.fixed(frame, below[0]) is not None:
        return below[0], np.eye(4), [f"the images name the body frame {frame}, so {below[0]} was used"]
    return frame, BODY_FROM_OPTICAL, [f"{frame} is taken to be a body frame, with x forward and z up"]


def _is_body(tree: Tree, frame: str) -> bool:
    """By the way that it is mounted, or else by its name."""
    mounts = {each: pose for each in tree.ancestors(frame) if (pose := tree.fixed(each, frame)) is not None}
    base = next((each for each in mounts if short_name(each) in ("base_link", "base_footprint")), None)
    _, y_up, z_up = mounts[base or list(mounts)[-1]][2, :3]
    if y_up < -0.5 or z_up < -0.7:
        return False
    return frame.endswith("link") or (base is not None and z_up > 0.7)
