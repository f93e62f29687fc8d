"""The keyframes and the field as nerfstudio's viewer and renderer expect them. Training uses none of this."""

from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from nerfstudio.cameras.cameras import Cameras as NerfstudioCameras
from nerfstudio.data.datamanagers.base_datamanager import DataManager
from nerfstudio.data.dataparsers.base_dataparser import DataparserOutputs
from nerfstudio.data.datasets.base_dataset import InputDataset
from nerfstudio.data.scene_box import SceneBox
from nerfstudio.models.base_model import Model
from torch import Tensor

from neuralplane.base.geometry import plane_axes
from neuralplane.base.reconstruction import Prepared
from neuralplane.base.records import Cameras
from neuralplane.field.surface import look
from neuralplane.field.train import Training


class Stage(NamedTuple):
    """nerfstudio's world, in which z is up and the cameras lie within 1 of the origin."""

    stage_from_world: np.ndarray  # (3, 3) rotation
    centre: np.ndarray  # (3,) in the field's world
    metres_per_unit: float

    @classmethod
    def around(cls, cameras: Cameras, up: np.ndarray) -> Self:
        centre = cameras.centres.mean(axis=0)
        reach_m = np.linalg.norm(cameras.centres - centre, axis=1).max()
        return cls(np.vstack([plane_axes(up), up]), centre, max(float(reach_m), 1))

    def cameras(self, cameras: Cameras) -> Any:
        """With OpenGL's axes, and the centre of the top-left pixel at (0.5, 0.5)."""
        centres = (cameras.centres - self.centre)[..., None] / self.metres_per_unit
        poses = self.stage_from_world @ np.concatenate([cameras.rotations * [1, -1, -1], centres], axis=2)
        k = torch.tensor(cameras.intrinsics).float()
        lens = k[:, 0, 0], k[:, 1, 1], k[:, 0, 2] + 0.5, k[:, 1, 2] + 0.5
        return NerfstudioCameras(torch.tensor(poses).float(), *lens, width=cameras.size[0], height=cameras.size[1])


class Keyframes(InputDataset):
    def __init__(self, ready: Prepared, stage: Stage) -> None:
        cameras = stage.cameras(ready.views.cameras)
        super().__init__(DataparserOutputs([Path(name) for name in ready.views.names], cameras))
        self.images = ready.views.images

    def get_numpy_image(self, image_idx: int) -> np.ndarray:
        return self.images[image_idx]


class KeyframeManager(DataManager):
    def __init__(self, data: Path, ready: Prepared, stage: Stage, rays_per_step: int) -> None:
        self.data, self.rays_per_step, self.test_mode = data, rays_per_step, "inference"
        self.train_dataset, self.eval_dataset = Keyframes(ready, stage), None
        super().__init__()

    def setup_train(self) -> None:
        """The field draws its own rays, from the primitives."""

    def get_train_rays_per_batch(self) -> int:
        return self.rays_per_step

    def get_datapath(self) -> Path:
        return self.data


class FieldModel(Model):
    def __init__(self, config: Any, training: Training, stage: Stage) -> None:
        super().__init__(
            config, SceneBox(torch.tensor([[-1.0, -1, -1], [1, 1, 1]])), len(training.model.source.centres)
        )
        self.training_state, self.stage = training, stage

    def get_outputs(self, ray_bundle: Any) -> dict[str, Tensor]:
        rotation, centre, metres = (torch.as_tensor(x).to(ray_bundle.origins) for x in self.stage)
        origins, directions = centre + metres * ray_bundle.origins @ rotation, ray_bundle.directions @ rotation
        colour, distance = look(self.training_state.model, origins, directions)
        found = (distance > 0).float()[:, None]
        return {"rgb": colour * found, "depth": distance[:, None] / metres, "accumulation": found}
