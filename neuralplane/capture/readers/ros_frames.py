"""The tree of coordinate frames that /tf and /tf_static describe."""

from array import array
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from neuralplane.capture.description import UnusableFrame
from neuralplane.capture.readers.ros_messages import TRANSFORMS, Bag, frame_id, stamp_ns
from neuralplane.capture.trajectory import MAX_GAP_S, Trajectory, quaternion_poses

SLOWEST_GAP_S = 0.5  # a slow publisher is interpolated across its usual gap, up to this


def short_name(frame: str) -> str:
    """Without the prefix that tells several robots apart."""
    return frame.rpartition("/")[2]


def pose_row(time_ns: int, position: Any, rotation: Any) -> tuple[float, ...]:
    return time_ns / 1e9, position.x, position.y, position.z, rotation.x, rotation.y, rotation.z, rotation.w


class Link:
    """The pose of a child frame in its parent, over time."""

    def __init__(self, parent: str, child: str, rows: array[float]) -> None:
        """`rows` holds one `pose_row` after another."""
        table = np.frombuffer(rows).reshape(-1, 8)
        self.parent, self.child = parent, child
        # ROS 1 repeats fixed transforms on /tf, at any rate.
        self.moves = len(table) > 1 and bool((table[:, 1:] != table[0, 1:]).any())
        table = table if self.moves else table[:1]
        self._track = Trajectory(table[:, 0], quaternion_poses(table[:, 1:]))
        gaps = np.diff(self._track.times)
        self._max_gap_s = float(np.clip(2.5 * np.median(gaps), MAX_GAP_S, SLOWEST_GAP_S)) if len(gaps) else MAX_GAP_S

    def at(self, time: float) -> np.ndarray:
        times, name = self._track.times, f"the transform from {self.parent} to {self.child or 'the robot'}"
        if not len(times):
            raise UnusableFrame(f"{name} is not finite or not a rotation")
        if not self.moves:
            return self._track.poses[0]
        try:
            if short_name(self.child) == "odom":  # by REP 105 this corrects drift, so it changes slowly and may be rare
                return self._track.at(float(np.clip(time, times[0], times[-1])), np.inf)
            return self._track.at(time, self._max_gap_s)
        except UnusableFrame as error:
            raise UnusableFrame(f"{name} was not recorded near its time") from error


@dataclass(frozen=True)
class Chain:
    """The way from one frame up the tree, and down to another."""

    up: tuple[Link, ...]
    down: tuple[Link, ...]

    @property
    def moves(self) -> bool:
        return any(link.moves for link in self.up + self.down)

    def at(self, time: float) -> np.ndarray:
        """The pose of the last frame in the first."""
        pose = np.eye(4)
        for link in self.up:
            pose = pose @ np.linalg.inv(link.at(time))
        for link in self.down:
            pose = pose @ link.at(time)
        return pose


@dataclass(frozen=True)
class Tree:
    links: dict[str, Link]  # by child

    def ancestors(self, frame: str) -> list[str]:
        """From the frame itself to its root, or to where the links go round in a circle."""
        frames = [frame]
        while frames[-1] in self.links and self.links[frames[-1]].parent not in frames:
            frames.append(self.links[frames[-1]].parent)
        return frames

    def chain(self, start: str, end: str) -> Chain | None:
        up, down = self.ancestors(start), self.ancestors(end)
        shared = next((frame for frame in up if frame in down), None)
        if shared is None:
            return None
        up, down = up[: up.index(shared)], down[: down.index(shared)][::-1]
        return Chain(tuple(self.links[frame] for frame in up), tuple(self.links[frame] for frame in down))

    def fixed(self, start: str, end: str) -> np.ndarray | None:
        """The pose of `end` in `start`, if they are rigidly joined."""
        chain = self.chain(start, end)
        try:
            return None if chain is None or chain.moves else chain.at(0)
        except UnusableFrame:
            return None

    def find(self, name: str, frame: str) -> str | None:
        """The nearest frame of this short name that is joined to `frame`."""
        named = sorted({each for link in self.links.values() for each in (link.parent, link.child)})
        chains = {each: chain for each in named if short_name(each) == name and (chain := self.chain(each, frame))}
        return min(chains, key=lambda each: len(chains[each].up + chains[each].down), default=None)


def read_tree(bag: Bag) -> Tree:
    """A frame that was given several parents keeps the one that was published most often."""
    rows: dict[tuple[str, str], array[float]] = defaultdict(lambda: array("d"))
    for place, message in bag.messages(bag.topics(*TRANSFORMS)):
        for each in message.transforms:
            link = rows[frame_id(each.header.frame_id), frame_id(each.child_frame_id)]
            if place.topic.endswith("tf_static"):
                del link[:]
            link.extend(pose_row(stamp_ns(each.header, place), each.transform.translation, each.transform.rotation))
    parents = {child: parent for parent, child in sorted(rows, key=lambda pair: len(rows[pair]))}
    return Tree({child: Link(parent, child, rows[parent, child]) for child, parent in parents.items()})
