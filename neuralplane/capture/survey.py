"""From a description to usable frames: the checks and corrections that every format shares."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from neuralplane.base.capture import Capture, Dropped, Frame
from neuralplane.base.errors import NeuralPlaneError
from neuralplane.capture.description import (
    MIN_FRAMES,
    NO_POSE,
    Description,
    Layer,
    Picture,
    Shot,
    UnusableFrame,
    check_frame_count,
)
from neuralplane.capture.digests import combine
from neuralplane.capture.lens import Lens, Size, infer_calibrated_size, same_shape, turn_camera, undistort
from neuralplane.capture.listing import natural_order
from neuralplane.capture.poses import rigid_pose

LONGEST_STEP_M = 4


@dataclass(frozen=True)
class Usable:
    shot: Shot
    picture: Picture
    frame: Frame | None = None  # None in a capture without poses

    def known_intrinsics(self) -> np.ndarray | None:
        """Of the upright image, for a shot without a pose."""
        posed, sizes = replace(self.shot, read_pose=partial(np.eye, 4)), [self.picture.upright_size]
        return None if posed.lens is None else _frame(posed, self.picture, sizes, False)[0].intrinsics


@dataclass(frozen=True)
class Survey:
    description: Description
    usable: tuple[Usable, ...]
    dropped: tuple[Dropped, ...]
    notes: tuple[str, ...]

    def fingerprint(self) -> str:
        return combine(part for usable in self.usable for part in _colour_parts(usable))

    def capture(self, fingerprint: str) -> Capture:
        frames = tuple(usable.frame for usable in self.usable if usable.frame is not None)
        depths = tuple(usable.shot.depth for usable in self.usable)
        told = self.description
        depth_fingerprint = partial(_depth_fingerprint, depths)
        remarks = self.dropped, self.notes
        known = told.metric, told.source, *remarks, told.is_video, depth_fingerprint
        depth_scale = next((depth.depth_scale for depth in depths if depth), 0)
        return Capture(frames, told.format, fingerprint, *known, depth_scale=depth_scale)


def survey(description: Description) -> Survey:
    """Read each image's header and each pose, and drop the frames that cannot be used."""
    source = description.source or "the capture"
    check_frame_count(len(description.shots), source)
    dropped, notes = list(description.dropped), list(description.notes)
    opened: dict[str, Usable] = {}
    for shot in description.shots:
        try:
            if shot.name in opened:
                raise UnusableFrame("it is listed twice, and the first entry was used")
            opened[shot.name] = Usable(shot, shot.open_picture())
        except UnusableFrame as error:
            dropped.append(Dropped(shot.name, str(error)))

    usable = list(opened.values())
    if description.posed:
        sizes = sorted({*description.usual_sizes, *(each.picture.upright_size for each in usable)})
        usable, remarks = [], Counter[str]()
        for each in opened.values():
            try:
                frame, remarked = _frame(each.shot, each.picture, sizes, description.calibrated_as_stored)
                usable.append(Usable(each.shot, each.picture, frame))
                remarks.update(remarked)
            except UnusableFrame as error:
                dropped.append(Dropped(each.shot.name, str(error)))
        notes += [f"{remark} ({count} of {len(usable)} frames)" for remark, count in remarks.most_common(5)]

        notes += _unit_notes(description, usable)

    dropped.sort(key=lambda each: natural_order(each.name))
    if len(usable) < MIN_FRAMES:
        raise NeuralPlaneError(
            f"{source} has too few usable frames ({len(usable)}, and at least {MIN_FRAMES} are needed); "
            + _remedy(dropped)
        )
    return Survey(description, tuple(usable), tuple(dropped), tuple(notes))


def _unit_notes(description: Description, usable: list[Usable]) -> list[str]:
    centres = np.reshape([each.frame.world_from_camera[:3, 3] for each in usable if each.frame], (-1, 3))
    steps = np.linalg.norm(np.diff(centres, axis=0), axis=1)
    if not description.metric or not len(steps) or np.median(steps) < LONGEST_STEP_M:
        return []
    return [
        f"the camera moves {np.median(steps):.0f} m a frame; if the poses are not in metres, pass --metres-per-unit"
    ]


def _remedy(dropped: list[Dropped]) -> str:
    if not dropped:
        return "film the room from more places"
    counts = Counter(each.reason for each in dropped)
    example = max(dropped, key=lambda each: counts[each.reason])
    return f"repair the {len(dropped)} that were dropped, such as {example.name}: {example.reason}"


def _frame(shot: Shot, picture: Picture, sizes: Collection[Size], as_stored: bool) -> tuple[Frame, list[str]]:
    """The upright pinhole frame, and what the user should hear about how it was made."""
    if shot.read_pose is None or shot.lens is None:
        raise UnusableFrame(NO_POSE)
    pose = rigid_pose(shot.read_pose())
    calibrated = _calibrated_size(shot.lens, picture, sizes)
    fits_stored, fits_upright = same_shape(calibrated, picture.size), same_shape(calibrated, picture.upright_size)
    if not (fits_stored or fits_upright):
        raise UnusableFrame(
            f"the image is {_text(picture.size)} but was calibrated at {_text(calibrated)}, "
            "so it has been cropped or turned since"
        )
    remarks = []
    if fits_stored and fits_upright and (picture.turns or picture.mirrored):
        remarks.append(f"the cameras are taken to describe images {'before' if as_stored else 'after'} EXIF rotation")
    if fits_stored and (as_stored or not fits_upright):
        # No camera takes a mirror image, so a tag that mirrors is ignored.
        read, size, turns = picture.read, picture.size, 0 if picture.mirrored else picture.turns
    else:
        read, size, turns = picture.read_upright, picture.upright_size, 0
    if size != calibrated:
        basis = "" if shot.lens.size else ", judging by the principal point,"
        remarks.append(f"intrinsics for {_text(calibrated)}{basis} were scaled to images of {_text(size)}")

    lens = shot.lens.resized(calibrated, size)
    intrinsics, pose, (width, height) = turn_camera(lens.matrix, pose, size, turns)
    colour = partial(_straightened, read, lens, turns, cv2.INTER_LINEAR, cv2.BORDER_REPLICATE)
    valid = partial(_valid, shot.mask, lens, size, turns) if shot.mask or lens.distorts else None
    depth = None
    if shot.depth:
        depth = partial(_straightened, shot.depth.read, lens, turns, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT)
    return Frame(shot.name, width, height, intrinsics, pose, colour, valid, depth), remarks


def _calibrated_size(lens: Lens, picture: Picture, sizes: Collection[Size]) -> Size:
    if not lens.is_plausible:
        raise UnusableFrame("its focal length or image size is not a positive number, or its lens is not finite")
    size = lens.size or infer_calibrated_size(lens, [picture.upright_size, picture.size], sizes)
    if size is None or lens.off_centre(size) > 0.49:
        raise UnusableFrame(
            f"its principal point ({lens.cx:.1f}, {lens.cy:.1f}) is far from the middle of an image of "
            f"{_text(size or picture.size)}, so the intrinsics are for another size or are not in pixels"
        )
    return size


def _straightened(read: Callable[[], np.ndarray], lens: Lens, turns: int, method: int, border: int) -> np.ndarray:
    return np.ascontiguousarray(np.rot90(undistort(read(), lens, method, border), turns))


def _valid(mask: Layer | None, lens: Lens, size: Size, turns: int) -> np.ndarray:
    """A pixel that is mixed from a masked one is masked too."""

    def levels() -> np.ndarray:
        if mask is None:
            return np.full(size[::-1], 255, np.uint8)
        return cv2.resize(mask.read().astype(np.uint8) * 255, size, interpolation=cv2.INTER_AREA)

    return _straightened(levels, lens, turns, cv2.INTER_LINEAR, cv2.BORDER_CONSTANT) == 255


def _colour_parts(usable: Usable) -> Iterator[bytes]:
    shot, frame = usable.shot, usable.frame
    yield ascii((shot.name, shot.lens)).encode()
    yield usable.picture.digest()
    yield shot.mask.digest() if shot.mask else b""
    if frame is not None:
        # Rounded, and without negative zeros, so that the last bits of another machine's arithmetic do not count.
        yield (frame.world_from_camera.round(9) + 0.0).tobytes()


def _depth_fingerprint(depths: tuple[Layer | None, ...]) -> str:
    return combine(depth.digest() if depth else b"" for depth in depths)


def _text(size: Size) -> str:
    return f"{size[0]}x{size[1]}"
