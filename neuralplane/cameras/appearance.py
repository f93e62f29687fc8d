"""Choice of the image pairs to match: neighbours in time, and images that look alike, which close loops."""

from collections.abc import Sequence

import numpy as np

from neuralplane.base.geometry import unit

STEPS = (1, 3)
ONE_PASS, LOOPS = 20, 3  # images further apart than the first are from another pass; each tries so many of those
WORDS = 32


def pairs_by_appearance(descriptors: Sequence[np.ndarray], alike: int) -> set[tuple[int, int]]:
    """Each image with those STEPS later, the `alike` most similar of the rest, and some from other passes."""
    count = len(descriptors)
    pairs = {(first, first + step) for step in STEPS for first in range(count - step)}
    signatures = _signatures(descriptors)
    for first, similarity in enumerate(signatures @ signatures.T):
        ranked = np.argsort(-similarity, kind="stable")
        apart = np.abs(ranked - first)
        others = [*ranked[~np.isin(apart, (0, *STEPS))][:alike], *ranked[apart > ONE_PASS][:LOOPS]]
        pairs.update((min(first, int(other)), max(first, int(other))) for other in others)
    return pairs


def _signatures(descriptors: Sequence[np.ndarray]) -> np.ndarray:
    """A VLAD vector for each image, over a vocabulary that is learnt from these images."""
    from scipy.cluster.vq import kmeans, vq

    sample = np.concatenate([each[::16] for each in descriptors]).astype(np.float32)
    if len(sample) < WORDS:
        return np.zeros((len(descriptors), 1))
    words = kmeans(sample, sample[:: len(sample) // WORDS][:WORDS], thresh=0.5)[0]
    signatures = np.zeros((len(descriptors), *words.shape), np.float32)
    for signature, each in zip(signatures, descriptors, strict=True):
        if len(each):
            nearest = vq(each.astype(np.float32), words)[0]
            signature[:] = unit(np.eye(len(words))[nearest].T @ (each - words[nearest]))
    flat = signatures.reshape(len(descriptors), -1)
    return unit(flat - flat.mean(0))
