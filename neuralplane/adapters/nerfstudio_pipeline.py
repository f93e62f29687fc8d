"""nerfstudio's training loop around this package's stages and training step. It ends in an ordinary run folder."""

import time
from pathlib import Path
from typing import Any, Protocol

from nerfstudio.engine.callbacks import TrainingCallback, TrainingCallbackLocation
from nerfstudio.pipelines.base_pipeline import Pipeline
from torch import Tensor

from neuralplane.adapters.nerfstudio_scene import FieldModel, KeyframeManager, Stage
from neuralplane.base.config import load_config
from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.progress import report, showing_progress
from neuralplane.field.surface import render_surface
from neuralplane.field.train import new_training, seeded
from neuralplane.pipeline.device import choose_device
from neuralplane.pipeline.keys import code_key, input_key
from neuralplane.pipeline.method import finish, prepare
from neuralplane.pipeline.run import finish_run, open_capture
from neuralplane.pipeline.store import Store


class PipelineOptions(Protocol):
    """What the pipeline reads from the config that sets it up."""

    datamanager: Any
    model: Any
    preset: str
    config: Path | None
    set: tuple[str, ...]
    folder: Path | None
    seed: int


class PlanePipeline(Pipeline):
    def __init__(self, config: PipelineOptions, device_name: str) -> None:
        super().__init__()
        if config.datamanager.data is None:
            raise NeuralPlaneError("no capture was given; pass --data DIR")
        self.config, self.world_size = config, 1
        self.settings, device = load_config(config.preset, config.config, config.set), choose_device(device_name)
        if not self.settings.field.enabled:
            raise NeuralPlaneError("with field.enabled=false there is nothing to train; use neuralplane reconstruct")
        self.store = Store(config.folder)
        with showing_progress(True):
            self.capture = open_capture(
                config.datamanager.data, self.settings, self.store, str(device), overwrite=False
            )
            self.ready = ready = prepare(self.capture, self.settings, self.store, device, config.seed)
        if not len(ready.primitives.view):
            raise NeuralPlaneError("no frame shows a flat surface to train on; neuralplane inspect may say why")
        with seeded(config.seed, device):
            training = new_training(ready.views, ready.stereo.depth, ready.primitives, self.settings.field, device)
        stage = Stage.around(ready.views.cameras, ready.up)
        self._model = FieldModel(config.model, training, stage).to(device)
        self.datamanager = KeyframeManager(config.datamanager.data, ready, stage, training.model.rays_per_step)
        self.started = time.perf_counter()

    def get_extra_state(self) -> str:
        """Saved in each checkpoint."""
        return code_key(new_training.__module__) + input_key(self.ready, self.settings.field, self.config.seed)

    def load_pipeline(self, loaded_state: dict[str, Any], step: int) -> None:
        if loaded_state.get("_extra_state") != self.get_extra_state():
            raise NeuralPlaneError(
                "the checkpoint is from another capture, other settings, another seed or another version of "
                "neuralplane; repeat the first run's options, or train from the start"
            )
        self.load_state_dict({key: x for key, x in loaded_state.items() if key != "_extra_state"}, strict=True)

    def set_extra_state(self, state: str) -> None:
        """`load_pipeline` has checked it."""

    def get_param_groups(self) -> dict[str, list[Tensor]]:
        return {}  # the method's optimiser steps in a callback

    def get_train_loss_dict(self, step: int) -> tuple[dict[str, Tensor], dict[str, Tensor], dict[str, Tensor]]:
        terms = self.model.training_state.losses(step)
        return {}, terms, {}

    def get_training_callbacks(self, training_callback_attributes: Any) -> list[Any]:
        def update(step: int) -> None:
            self.model.training_state.update(step)

        return [
            TrainingCallback([TrainingCallbackLocation.AFTER_TRAIN_ITERATION], update),
            TrainingCallback([TrainingCallbackLocation.AFTER_TRAIN], self.write_run),
        ]

    def write_run(self, step: int) -> None:
        ready, store, model = self.ready, self.store, self.model.training_state.model
        store.seconds["training"] = time.perf_counter() - self.started
        with showing_progress(True):
            with store.timing("field"):  # never saved as a stage: no settings describe this loop's randomness
                surface = render_surface(model, ready.views, ready.stereo.depth, ready.primitives)
            plane_map, run = finish(ready, surface, self.settings, store, self.device, self.config.seed)
            finish_run(self.capture, plane_map, run, self.settings, store, str(self.device), self.config.seed)
            report(f"wrote a map of {len(plane_map.planes)} planes, after {step + 1} steps, to {store.folder}")

    def get_average_eval_image_metrics(self, *arguments: Any, **keywords: Any) -> dict[str, float]:
        raise NeuralPlaneError("this method holds no images out; score its planes with neuralplane evaluate")
