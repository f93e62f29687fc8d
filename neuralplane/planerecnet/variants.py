"""The three sizes of the network, with what each needs for inference and for training."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Recipe:
    """The defaults are the authors'. Each loss has the weight of its name."""

    steps: int = 125_000
    batch: int = 8
    rate: float = 1e-4
    muon: bool = False  # with a linear decay and averaged weights, in place of Adam with two drops
    inner_cells: bool = False  # all cells inside a plane learn its mask and their IoU, not those at its centroid
    feature_dropout: float = 0.0
    focal_weight: float = 1.0
    dice_weight: float = 3.0
    depth_weight: float = 5.0
    gradient_weight: float = 1.0  # Depth Gradient Segmentation
    normal_weight: float = 1.0  # Plane Surface Normal
    normal_map_weight: float = 6.0  # only for a variant that has one

    def with_batch(self, batch: int) -> Recipe:
        """As many images in all. Adam's rate grows with the batch, as the authors have it."""
        rate = self.rate if self.muon else self.rate * batch / self.batch
        return replace(self, batch=batch, steps=self.steps * self.batch // batch, rate=rate)


@dataclass(frozen=True)
class Variant:
    name: str
    blocks: tuple[int, ...] = ()  # in each stage of the ResNet; none for the adapter over DINOv2
    deform_every: int = 1  # in the last three stages
    stage_widths: tuple[int, ...] = (256, 512, 1024, 2048)
    width: int = 256  # of the pyramid and the towers
    tower_depth: int = 3
    grids: tuple[int, ...] = (40, 36, 24, 16)
    mask_width: int = 128
    kernel_width: int = 128
    decoder_widths: tuple[int, int, int] = (256, 128, 64)
    depth_zoom: int = 2  # the size of the depth map over that of the masks
    groups: int = 32
    attention: bool = True
    normal_map: bool = False  # one more layer, for normals and their error, which a narrow decoder's depth blurs
    min_pixels: tuple[int, ...] = (8, 8, 16, 32)  # that a mask from each level must exceed
    # For masks and for scores, when evaluating and when predicting.
    evaluation_thresholds: tuple[float, float] = (0.15, 0.15)
    thresholds: tuple[float, float] = (0.3, 0.3)
    recipe: Recipe = Recipe()

    @property
    def is_small(self) -> bool:
        return not self.blocks


RESNET_50 = Variant("resnet50", blocks=(3, 4, 6, 3))
RESNET_101 = replace(RESNET_50, name="resnet101", blocks=(3, 4, 23, 3), deform_every=3)
SMALL = Variant(
    "small",
    stage_widths=(32, 128, 128, 128),
    width=48,
    tower_depth=2,
    grids=(18, 14, 10, 6),
    mask_width=32,
    kernel_width=48,
    decoder_widths=(32, 24, 16),
    depth_zoom=1,
    groups=4,
    normal_map=True,
    min_pixels=(8, 8, 8, 8),
    evaluation_thresholds=(0.5, 0.05),
    thresholds=(0.5, 0.25),
    recipe=Recipe(
        steps=2400,
        batch=6,
        rate=4e-3,
        muon=True,
        inner_cells=True,
        feature_dropout=0.15,
        focal_weight=10,
        normal_weight=5,
    ),
)
VARIANTS = {variant.name: variant for variant in (SMALL, RESNET_50, RESNET_101)}
