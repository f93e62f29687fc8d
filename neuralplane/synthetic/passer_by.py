"""Somebody who walks across the view, and is no part of the room."""

from dataclasses import dataclass

import numpy as np

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.synthetic import materials
from neuralplane.synthetic.faces import Builder, placement
from neuralplane.synthetic.lighting import LAMPS_PER_ROOM, Lamp, RoomLight
from neuralplane.synthetic.materials import Material
from neuralplane.synthetic.scene import Rendering, Scene

DISTANCE_M = 1.6
STEP_M = 0.7


@dataclass(frozen=True)
class PasserBy:
    figure: Scene
    world_from_figure: dict[int, np.ndarray]  # by frame number

    @classmethod
    def crossing(cls, scene: Scene, poses: np.ndarray, frames: range, fov_degrees: float) -> PasserBy:
        """A straight walk from one side of the middle frame's view to the other, in front of whatever is there."""
        if len(frames) == 0 or min(frames) < 0 or max(frames) >= len(poses):
            raise NeuralPlaneError(f"a passer-by needs some of the frames 0 to {len(poses) - 1}, not {frames}")
        middle = poses[frames[len(frames) // 2]]
        heading = np.arctan2(middle[1, 2], middle[0, 2])
        free = scene.cast(middle[:3, 3], np.array([[np.cos(heading), np.sin(heading), 0]]))[1][0]
        distance = min(DISTANCE_M, 0.65 * free)
        reach = distance * np.tan(np.radians(fov_degrees) / 2) + 0.5
        # Against the camera's pan, so that the walk starts and ends out of sight.
        pans_left = np.cross(poses[frames[0], :3, 2], poses[frames[-1], :3, 2])[2] > 0
        centre = placement((*middle[:2, 3], 0), heading) @ placement((distance, 0, 0), np.pi * pans_left)
        walked = np.linspace(-reach, reach, len(frames)) if len(frames) > 1 else np.zeros(1)
        steps = [centre @ placement((0, y, 0.02 * np.cos(2 * np.pi * y / STEP_M))) for y in walked]
        return cls(_figure(np.random.default_rng(0)), dict(zip(frames, steps, strict=True)))

    def before(
        self, room: Rendering, number: int, intrinsics: np.ndarray, world_from_camera: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The colour and depth of frame `number`, with the figure wherever it is nearer than the room."""
        if number not in self.world_from_figure:
            return room.colour, room.depth
        height, width = room.depth.shape
        figure_from_camera = np.linalg.inv(self.world_from_figure[number]) @ world_from_camera
        figure = self.figure.render(intrinsics, figure_from_camera, (width, height))
        nearer = (figure.depth > 0) & (figure.depth < room.depth)
        return np.where(nearer[..., None], figure.colour, room.colour), np.where(nearer, figure.depth, room.depth)


def _figure(rng: np.random.Generator) -> Scene:
    """A person 1.75 m tall, in mid-stride along +y."""
    builder, skin, trousers = Builder(), Material((0.8, 0.6, 0.5), noise=0.15), materials.fabric(rng)
    shirt = materials.art(rng)._replace(cell_m=(0.14, 0.14), variety=0.9)
    builder.blob(placement((0, 0, 1.2)), (0.21, 0.14, 0.34), shirt, roundness=0.7)
    builder.blob(placement((0, 0.01, 1.62)), (0.085, 0.1, 0.12), skin)
    builder.blob(placement((0, -0.015, 1.66)), (0.092, 0.1, 0.09), Material((0.25, 0.18, 0.12), noise=0.5))
    for side in (-1, 1):
        leg = placement((0.1 * side, 0, 0.95), tilt=0.25 * side)
        arm = placement((0.25 * side, 0, 1.45), tilt=-0.35 * side)
        builder.lathe(leg, [(0.055, -0.97), (0.07, -0.5), (0.1, 0)], trousers)
        builder.lathe(arm, [(0.035, -0.62), (0.055, 0)], shirt)
    lamps = [Lamp((2 * np.cos(x), 2 * np.sin(x), 2.3), (0.9, 0.9, 0.9), 0.2) for x in 2.1 * np.arange(LAMPS_PER_ROOM)]
    return Scene.assemble(builder, [], [RoomLight(lamps, (0.5, 0.5, 0.5), (0.0, 0.0, 0.1))], {})
