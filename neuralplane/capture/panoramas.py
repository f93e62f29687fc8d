"""360° images, cut into pinhole views that share a centre. The middle of such an image looks straight ahead."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import PurePath

import cv2
import numpy as np

from neuralplane.base.geometry import pixel_rays, unit
from neuralplane.capture.description import Description, Layer, Picture, Shot, UnusableFrame
from neuralplane.capture.lens import Lens
from neuralplane.capture.poses import rigid_pose

EQUIRECTANGULAR = Lens(1, 1, 0, 0, None, "EQUIRECTANGULAR")
HEADINGS, SIDE = 6, 512
VIEW = Lens(SIDE / 2, SIDE / 2, (SIDE - 1) / 2, (SIDE - 1) / 2, (SIDE, SIDE))  # 90° across
MAX_PANORAMAS = 64
AGREEMENT = 0.1  # between recovered poses as matrices: about 10 cm or 4°


def _wraps_round(shot: Shot) -> bool:
    """Whether the left edge goes on from the right, as any column does from the one before."""
    try:
        picture = shot.open_picture()
        if abs(picture.upright_size[0] - 2 * picture.upright_size[1]) > 2:
            return False
        columns = cv2.resize(picture.read_upright(), (512, 256), interpolation=cv2.INTER_AREA).astype(np.float32)
    except UnusableFrame:
        return False
    seam, near, far = (np.abs(columns - np.roll(columns, step, axis=1)).mean(axis=(0, 2)) for step in (1, 4, 256))
    return bool(seam[0] < 2 * np.median(near) + 1 and seam[0] < np.median(far) / 3 and columns[:, 0].std() > 3)


def marked(shots: list[Shot]) -> list[Shot]:
    """With the lens `EQUIRECTANGULAR`, if that is what they show."""
    round_ = sum(map(_wraps_round, shots[:: max(1, len(shots) // 3)][:3])) >= 2
    return [replace(shot, lens=EQUIRECTANGULAR) for shot in shots] if round_ else shots


def _panorama_from_view(heading: int) -> np.ndarray:
    c, s = np.cos(2 * np.pi * heading / HEADINGS), np.sin(2 * np.pi * heading / HEADINGS)
    return np.array([[c, 0, s, 0], [0, 1, 0, 0], [-s, 0, c, 0], [0, 0, 0, 1]])


@cache
def _sources(heading: int) -> np.ndarray:
    """For each pixel of a view, its place in a panorama of 4 × 2 sides."""
    x, y, z = np.moveaxis(unit(pixel_rays(VIEW.matrix, (SIDE, SIDE))) @ _panorama_from_view(heading)[:3, :3].T, 2, 0)
    turns = np.dstack([np.arctan2(x, z) / (2 * np.pi), np.arcsin(y) / (2 * np.pi)])
    return (4 * SIDE * turns + [2 * SIDE - 0.5, SIDE - 0.5]).astype(np.float32)


def _views_of(panorama: np.ndarray) -> list[np.ndarray]:
    how = cv2.INTER_AREA if len(panorama) > 2 * SIDE else cv2.INTER_CUBIC
    fitted = cv2.resize(panorama, (4 * SIDE, 2 * SIDE), interpolation=how)
    return [
        cv2.remap(fitted, _sources(heading), None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_WRAP)  # type: ignore[call-overload]
        for heading in range(HEADINGS)
    ]


def _turned(read_pose: Callable[[], np.ndarray], heading: int) -> np.ndarray:
    return rigid_pose(read_pose()) @ _panorama_from_view(heading)


def _cut(shot: Shot) -> list[Shot]:
    """All its views are cut at the first call for one, so that a video is decoded once, in order."""
    whole, mask = cache(shot.open_picture), shot.mask
    colours = cache(lambda: _views_of(whole().read_upright()))
    masks = cache(lambda read: [view > 250 for view in _views_of(255 * read().astype(np.uint8))])

    def view(heading: int) -> Shot:
        def picture() -> Picture:
            digest = whole().digest
            return Picture(lambda: colours()[heading].copy(), digest, (SIDE, SIDE))

        own = mask and Layer(lambda: masks(mask.read)[heading].copy(), mask.digest)
        name = f"{PurePath(shot.name).with_suffix('').as_posix()}_{360 * heading // HEADINGS:03d}.jpg"
        return Shot(
            name,
            picture,
            VIEW,
            shot.read_pose and partial(_turned, shot.read_pose, heading),
            own,
            cut_from=(shot.name, heading),
        )

    return [view(heading) for heading in range(HEADINGS)]


def with_shared_centres(shots: Sequence[Shot], found: Mapping[str, np.ndarray]) -> list[Shot]:
    """All views of each panorama, at the pose that most of those `found` agree on. Two must."""
    said, agreed = defaultdict[str, list[np.ndarray]](list), dict[str, np.ndarray]()
    for shot in shots:
        if shot.cut_from and shot.name in found:
            said[shot.cut_from[0]].append(found[shot.name] @ _panorama_from_view(shot.cut_from[1]).T)
    for name, poses in ((name, np.array(poses)) for name, poses in said.items()):
        near = np.linalg.norm(poses[:, None] - poses, axis=(2, 3)) < AGREEMENT
        if (most := near[near.sum(axis=1).argmax()]).sum() >= 2:
            agreed[name] = poses[most].mean(axis=0)
    return [
        replace(shot, read_pose=partial(_turned, agreed[shot.cut_from[0]].copy, shot.cut_from[1]))
        for shot in shots
        if shot.cut_from and shot.cut_from[0] in agreed
    ]


def cut_panoramas(description: Description) -> Description:
    """The views come as one walk, to and fro along the path, that turns at each end."""
    whole = [shot for shot in description.shots if shot.lens == EQUIRECTANGULAR]
    if not whole:
        return description
    cut = [_cut(whole[x]) for x in np.unique(np.linspace(0, len(whole) - 1, MAX_PANORAMAS).round().astype(int))]
    shots = [views[heading] for heading in range(HEADINGS) for views in cut[:: (-1) ** heading]]
    note = f"{len(cut)} of {len(whole)} 360° images were cut into {HEADINGS} views each"
    note += ", and their depth is not used" * any(shot.depth for shot in whole)
    others = [shot for shot in description.shots if shot.lens != EQUIRECTANGULAR]
    return replace(description, shots=shots + others, notes=[*description.notes, note], states_convention=True)
