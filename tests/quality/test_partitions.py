import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import entropy
from sklearn.metrics import mutual_info_score, rand_score

from neuralplane.quality.partitions import agreement

label_pairs = st.lists(st.tuples(st.integers(0, 5), st.integers(0, 700).map(lambda n: n // 64 * 64)), min_size=1)


@pytest.mark.parametrize(
    ("truth", "predicted", "expected"),
    [
        ("111122", "000111", (0.666667, 1.0, 0.715278, 0.479167)),
        ("111122", "111222", (0.666667, 1.0, 0.715278, 0.3125)),
        ("222211", "000111", (0.666667, 1.0, 0.715278, 0.576389)),
        ("111122", "000011", (1.0, 0.0, 1.0, 0.666667)),
        ("000011", "000011", (1.0, 0.0, 1.0, 0.666667)),
    ],
)
def test_worked_examples(truth, predicted, expected):
    found = agreement(*(np.array(list(labels), int) for labels in (truth, predicted)))
    assert (found.ri, found.voi, found.sc, found.shifted_sc) == pytest.approx(expected, abs=1e-6)


def covering(first, second):
    parts, others = ([set(np.flatnonzero(side == name)) for name in set(side)] for side in (first, second))
    return sum(len(part) * max(len(part & other) / len(part | other) for other in others) for part in parts) / len(
        first
    )


@settings(derandomize=True, deadline=None, max_examples=60)
@given(label_pairs)
def test_agrees_with_scikit_learn_and_brute_force(pairs):
    truth, predicted = np.array(pairs).T
    found = agreement(truth, predicted)
    entropies = sum(entropy(np.bincount(side)) for side in (truth, predicted))
    assert found.ri == pytest.approx(rand_score(truth, predicted))
    assert found.voi == pytest.approx((entropies - 2 * mutual_info_score(truth, predicted)) / np.log(2), abs=1e-9)
    assert found.sc == pytest.approx((covering(truth, predicted) + covering(predicted, truth)) / 2)
