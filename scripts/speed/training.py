"""Training samples a second on the CPU, against nerfstudio's nerfacto.

Each method keeps its own defaults, so a ray is not the same work. Ours has 12 samples through 6 levels and a layer of
16; nerfacto's has 352 through its two proposal networks and 48 through 16 levels and layers of 64. So samples
are counted. Nerfacto is timed at its quickest: with no data loading, on steps that leave its proposal networks as
they are. Ours includes drawing the batch.
"""

from typing import TYPE_CHECKING
from unittest import mock

import torch
from peers import Row, ask_peer, seconds

if TYPE_CHECKING:
    from rooms import Runs

PEER_RAYS, PEER_STEPS = 4096, 2
WARM_STEPS, STEPS = 30, 100


def peer() -> float:
    """Samples a second."""
    from nerfstudio.cameras.rays import RayBundle
    from nerfstudio.configs.method_configs import method_configs
    from nerfstudio.data.scene_box import SceneBox
    from nerfstudio.engine.optimizers import Optimizers

    method = method_configs["nerfacto"]
    config = method.pipeline.model
    config.implementation = "torch"
    with mock.patch("torchmetrics.image.lpip.LearnedPerceptualImagePatchSimilarity"):  # a download; only for scoring
        model = config.setup(scene_box=SceneBox(torch.tensor([[-1.0] * 3, [1.0] * 3])), num_train_data=50).train()
    optimisers = Optimizers(method.optimizers, model.get_param_groups())

    def step(count: int) -> None:
        directions, ones = torch.nn.functional.normalize(torch.randn(count, 3)), torch.ones(count, 1)
        rays = RayBundle(torch.rand(count, 3) - 0.5, directions, 1e-6 * ones, torch.randint(50, (count, 1)))
        batch, outputs = {"image": torch.rand(count, 3)}, model(rays)
        optimisers.zero_grad_all()
        sum(model.get_loss_dict(outputs, batch, model.get_metrics_dict(outputs, batch)).values()).backward()
        optimisers.optimizer_step_all()

    model.proposal_sampler.step_cb(10_000)
    step(64)
    samples = sum(config.num_proposal_samples_per_ray) + config.num_nerf_samples_per_ray
    return PEER_RAYS * samples / seconds(lambda: step(PEER_RAYS), PEER_STEPS)


def rows(runs: Runs) -> list[Row]:
    from neuralplane.base.config import FieldConfig
    from neuralplane.field.model import FREE_SAMPLES, WINDOW_SAMPLES
    from neuralplane.field.train import new_training
    from neuralplane.pipeline.saved import load_reconstruction

    run = load_reconstruction(runs.of_room("kitchen")).reconstruction
    training = new_training(run.views, run.stereo.depth, run.surface.primitives, FieldConfig(), torch.device("cpu"))

    def train(start: int, count: int) -> None:
        for step in range(start, start + count):
            training.step(step)

    train(0, WARM_STEPS)
    samples = STEPS * training.model.rays_per_step * (FREE_SAMPLES + WINDOW_SAMPLES)
    ours = samples / seconds(lambda: train(training.steps // 2, STEPS))
    theirs = ask_peer("NERFSTUDIO_PYTHON", __file__)
    return [("Training, million samples a second", ours / 1e6, theirs / 1e6, ours / theirs)]
