"""`ns-train neuralplane`: its options, and a trainer whose schedule follows the scene.

Every nerfstudio command imports this module, so the stages are imported only once this method is set up.
"""

import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import tyro
from nerfstudio.configs.base_config import MachineConfig
from nerfstudio.engine.trainer import Trainer, TrainerConfig
from nerfstudio.pipelines.base_pipeline import VanillaPipelineConfig
from nerfstudio.plugins.types import MethodSpecification

from neuralplane.base.errors import NeuralPlaneError


@dataclass
class PlanePipelineConfig(VanillaPipelineConfig):
    """neuralplane's own settings."""

    preset: str = "default"
    """As in `neuralplane reconstruct --preset`."""
    config: Path | None = None
    """A TOML file of settings, applied over the preset."""
    set: tuple[str, ...] = ()
    """Settings as KEY=VALUE, separated by spaces."""
    # Taken from the trainer's options, and saved so that ns-viewer and ns-render find the same stages.
    folder: tyro.conf.Suppress[Path | None] = None
    seed: tyro.conf.Suppress[int] = 0

    def setup(self, **arguments: Any) -> Any:
        from neuralplane.adapters.nerfstudio_pipeline import PlanePipeline

        return PlanePipeline(self, str(arguments["device"]))


class PlaneTrainer(Trainer):
    def setup(self, *arguments: Any, **keywords: Any) -> None:
        try:
            if self.world_size > 1 or self.use_grad_scaler:
                raise NeuralPlaneError("this method trains on one device in single precision; leave those options out")
            self.config.share_with_pipeline()
            self._inherit_stages()
            super().setup(*arguments, **keywords)
        except (NeuralPlaneError, OSError) as error:  # this is a command's outermost layer
            raise SystemExit(f"neuralplane: error: {error}") from error

    def _inherit_stages(self) -> None:
        """A resumed run gets a new folder. It starts with the stages that its checkpoint was trained on."""
        given = self.config.load_dir or self.config.load_checkpoint
        if given and not given.exists():
            raise NeuralPlaneError(f"there is no {given}; give an earlier run's nerfstudio_models folder")
        if given and not (self.base_dir / "stages").exists():
            stages = given.resolve().parents[1 if given.is_file() else 0] / "stages"
            if stages.is_dir():
                shutil.copytree(stages, self.base_dir / "stages")

    def setup_optimizers(self) -> Any:
        """The pipeline has its own. Only now, with the keyframes chosen, is the schedule's length known."""
        training = self.pipeline.model.training_state
        training.steps = self.config.max_num_iterations = self.config.max_num_iterations or training.steps
        return super().setup_optimizers()

    def train(self) -> None:
        """A resumed run finishes the schedule, where nerfstudio would run the whole count again."""
        self.config.max_num_iterations -= self._start_step
        if self.config.max_num_iterations > 0:
            super().train()
        else:  # nerfstudio's logging fails on a loop of no steps
            self.save_checkpoint(self._start_step - 1)
            self.pipeline.write_run(self._start_step - 1)


@dataclass
class PlaneTrainerConfig(TrainerConfig):
    _target: type = field(default_factory=lambda: PlaneTrainer)
    pipeline: PlanePipelineConfig = field(default_factory=PlanePipelineConfig)
    max_num_iterations: int = 0
    """The length of the whole schedule; 0 takes it from the settings and the number of keyframes."""

    def share_with_pipeline(self) -> None:
        self.pipeline.folder, self.pipeline.seed = self.get_base_dir(), self.machine.seed

    def save_config(self) -> None:
        self.share_with_pipeline()
        super().save_config()


def specify_method() -> Any:
    config = PlaneTrainerConfig(
        method_name="neuralplane",
        machine=MachineConfig(seed=0, device_type="cuda" if torch.cuda.is_available() else "cpu"),
        optimizers={},
        steps_per_save=200,
        vis="tensorboard",  # with the viewer, the command would never end by itself
    )
    return MethodSpecification(config, "NeuralPlane: a compact metric map of a room's planes.")
