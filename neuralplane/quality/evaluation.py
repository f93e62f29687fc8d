"""Scoring a plane map against the truth."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.labelled_mesh import LabelledMesh
from neuralplane.quality.alignment import check_alignment
from neuralplane.quality.distances import room_distances, top_plane_distances
from neuralplane.quality.ground_truth import ground_truth
from neuralplane.quality.meshes import checked, face_areas, keep_vertices
from neuralplane.quality.partitions import agreement
from neuralplane.quality.ply import labelled, read_ply
from neuralplane.quality.protocols import Protocol, protocol_named
from neuralplane.quality.sampling import Samples, sample_cloud, sample_surface
from neuralplane.quality.scans import read_scan, read_scan_mesh
from neuralplane.quality.scores import Scores, worst_scores
from neuralplane.quality.transfer import ids_of_nearest_samples, ids_of_nearest_surface
from neuralplane.quality.truth import AIRPLANES_MESH, Truth, read_truth, truth_from
from neuralplane.quality.visibility import Volume, read_volume, scan_volume

TRUTH_SEED, PREDICTION_SEED = 1, 2
COARSE_M2_PER_VERTEX = 0.05
SUSPECT_PRECISION = 10.0


def evaluate(
    prediction: str | Path | LabelledMesh,
    truth: str | Path | LabelledMesh | Truth,
    protocol: str = "neuralplane",
    scan: str | Path | None = None,
) -> Scores:
    """Score a plane mesh against another, or against the planes fitted to an annotated scan's folder.

    AirPlanes' protocol needs to know what the cameras saw. That comes from the folder `scan`, from `truth` if it is
    a scan, or from a `<scene>_volume.npz` beside AirPlanes' own truth. Without any of them the scores carry a note.
    """
    rules = protocol_named(protocol)
    if isinstance(prediction, LabelledMesh):
        predicted = checked(prediction, "the prediction")
    else:
        predicted = labelled(read_ply(Path(prediction)))
    source = Path(truth) if isinstance(truth, str) else truth
    true_planes = _load_truth(source)
    return score(predicted, true_planes, rules, _find_volume(source, scan) if rules.masked else None)


def score(prediction: LabelledMesh, truth: Truth, protocol: Protocol, volume: Volume | None = None) -> Scores:
    true_mesh = truth.mesh if protocol.masked else truth.without_joins()
    true_samples = _sample_truth(true_mesh, truth.border if protocol.masked else None, protocol)
    planar = keep_vertices(prediction, prediction.plane_ids >= 0)
    samples = _sample_prediction(planar, not len(prediction.faces), protocol)
    if samples is None:
        return worst_scores(protocol, ("the prediction is empty, so it gets the worst scores",))
    check_alignment(samples, true_samples)
    if volume is not None:
        samples = replace(samples, counted=volume.sees(samples.points))

    distances = room_distances(samples, true_samples, protocol.clip_m)
    accuracy, precision = _mean_and_share(distances.to_truth, protocol)
    completeness, recall = _mean_and_share(distances.to_prediction, protocol)
    if protocol.labels_from_surface:
        labels = agreement(true_mesh.plane_ids, ids_of_nearest_surface(planar, samples, true_mesh.vertices))
    else:
        labels = agreement(true_mesh.plane_ids, ids_of_nearest_samples(samples, true_mesh.vertices))
    fidelity_m, planar_accuracy_m = top_plane_distances(samples, true_samples)

    doubts = {
        "no visibility mask was applied, so unseen surfaces count against the prediction; name the scan with --scan": (
            protocol.masked and volume is None
        ),
        "RI, VOI and SC count the truth's vertices, and it has few; subdivide it to about 2 cm": (
            face_areas(true_mesh).sum() > COARSE_M2_PER_VERTEX * len(true_mesh.vertices)
        ),
        "hardly any of the prediction lies on the truth; check that they share a scene, a frame and a unit": (
            precision < SUSPECT_PRECISION
        ),
    }
    return Scores(
        protocol=protocol.name,
        chamfer=(accuracy + completeness) / 2,
        accuracy=accuracy,
        completeness=completeness,
        fscore=2 * precision * recall / (precision + recall) if precision + recall else 0.0,
        precision=precision,
        recall=recall,
        ri=labels.ri,
        voi=labels.voi,
        sc=labels.sc,
        shifted_sc=labels.shifted_sc if protocol.reports_shifted_sc else None,
        planar_chamfer=50 * (fidelity_m + planar_accuracy_m),
        planar_fidelity=100 * fidelity_m,
        planar_accuracy=100 * planar_accuracy_m,
        notes=tuple(note for note, applies in doubts.items() if applies),
    )


def _load_truth(source: Path | LabelledMesh | Truth) -> Truth:
    if isinstance(source, Path):
        return ground_truth(read_scan(source)) if source.is_dir() else read_truth(source)
    return truth_from(checked(source, "the truth")) if isinstance(source, LabelledMesh) else source


def _find_volume(truth: Path | LabelledMesh | Truth, scan: str | Path | None) -> Volume | None:
    if scan is not None:
        return _volume_of_scan(Path(scan))
    if not isinstance(truth, Path):
        return None
    if truth.is_dir():
        return _volume_of_scan(truth)
    files = sorted(truth.parent.glob("*_volume.npz")) if truth.name == AIRPLANES_MESH else []
    return read_volume(files[0]) if len(files) == 1 else None


def _volume_of_scan(folder: Path) -> Volume:
    from neuralplane.capture import read_capture  # it loads image and video libraries that only this case needs

    mesh = read_scan_mesh(folder)
    try:
        frames = read_capture(folder).frames
    except NeuralPlaneError as error:
        raise NeuralPlaneError(f"AirPlanes' visibility mask needs the scan's cameras: {error}") from error
    return scan_volume(mesh.vertices, mesh.faces, frames)


def _sample_truth(mesh: LabelledMesh, border: np.ndarray | None, protocol: Protocol) -> Samples:
    if face_areas(mesh).any():
        samples = sample_surface(mesh, protocol.even_sampling, np.random.default_rng(TRUTH_SEED), border)
        if samples.counted.any():
            return samples
    raise NeuralPlaneError(
        "the truth has no face that lies within a plane; give a triangle mesh of planes (not points), or a scan"
    )


def _sample_prediction(planar: LabelledMesh, is_cloud: bool, protocol: Protocol) -> Samples | None:
    """None if there is nothing to sample."""
    rng = np.random.default_rng(PREDICTION_SEED)
    if is_cloud:
        return sample_cloud(planar, rng) if len(planar.vertices) else None
    return sample_surface(planar, protocol.even_sampling, rng) if face_areas(planar).any() else None


def _mean_and_share(distances_m: np.ndarray, protocol: Protocol) -> tuple[float, float]:
    """The mean in cm and the percentage that is correct; the worst of each if the masks left nothing."""
    if not len(distances_m):
        return worst_scores(protocol).accuracy, 0.0
    return 100 * float(distances_m.mean()), 100 * float((distances_m < protocol.correct_below_m).mean())
