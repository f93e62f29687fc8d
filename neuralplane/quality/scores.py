"""The result of an evaluation, and how its metrics are shown."""

from dataclasses import dataclass

from neuralplane.quality.protocols import Protocol

PLANAR_CLIP_M = 1.0  # the top-20 metrics clip distances under both protocols

# Unclipped distances and VOI have no greatest value. These exceed what a map of the right room can score.
WORST_DISTANCE_M = 10.0
WORST_VOI_BITS = 20.0


@dataclass(frozen=True)
class Metric:
    title: str
    unit: str
    decimals: int

    def show(self, value: float) -> str:
        return f"{value:.{self.decimals}f}"


METRICS = {
    "chamfer": Metric("Chamfer", "cm", 2),
    "accuracy": Metric("Accuracy", "cm", 2),
    "completeness": Metric("Completeness", "cm", 2),
    "fscore": Metric("F-score", "%", 2),
    "precision": Metric("Precision", "%", 2),
    "recall": Metric("Recall", "%", 2),
    "ri": Metric("RI", "", 3),
    "voi": Metric("VOI", "bits", 3),
    "sc": Metric("SC", "", 3),
    "shifted_sc": Metric("Shifted SC", "", 3),
    "planar_chamfer": Metric("Planar Chamfer", "cm", 2),
    "planar_fidelity": Metric("Planar fidelity", "cm", 2),
    "planar_accuracy": Metric("Planar accuracy", "cm", 2),
}


@dataclass(frozen=True)
class Scores:
    """Units are those of `METRICS`."""

    protocol: str
    chamfer: float
    accuracy: float
    completeness: float
    fscore: float
    precision: float
    recall: float
    ri: float
    voi: float
    sc: float
    shifted_sc: float | None  # SC as the NeuralPlane authors' code computes it; None under the other protocol
    planar_chamfer: float
    planar_fidelity: float
    planar_accuracy: float
    notes: tuple[str, ...] = ()  # what a reader must know before trusting the figures

    def metrics(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in METRICS if getattr(self, name) is not None}

    def __str__(self) -> str:
        lines = [f"{'Protocol':16} {self.protocol}"]
        for name, value in self.metrics().items():
            metric = METRICS[name]
            remark = "(the NeuralPlane authors' off-by-one variant)" if name == "shifted_sc" else metric.unit
            lines.append(f"{metric.title:16} {metric.show(value):>7} {remark}".rstrip())
        return "\n".join(lines)


def worst_scores(protocol: Protocol, notes: tuple[str, ...] = ()) -> Scores:
    """What no prediction at all is worth."""
    distance_cm = 100 * min(protocol.clip_m, WORST_DISTANCE_M)
    return Scores(
        protocol=protocol.name,
        **dict.fromkeys(("chamfer", "accuracy", "completeness"), distance_cm),
        **dict.fromkeys(("fscore", "precision", "recall", "ri", "sc"), 0.0),
        **dict.fromkeys(("planar_chamfer", "planar_fidelity", "planar_accuracy"), 100 * PLANAR_CLIP_M),
        voi=WORST_VOI_BITS,
        shifted_sc=0.0 if protocol.reports_shifted_sc else None,
        notes=notes,
    )
