from hypothesis import given, settings
from hypothesis import strategies as st

from neuralplane.capture.listing import natural_order


@settings(derandomize=True, deadline=None)
@given(st.sets(st.integers(0, 10**6)), st.sampled_from(["{}.jpg", "IMG_{:04d}.JPG", "a2/frame.{}.png", "v1.2_{}.png"]))
def test_numbered_names_sort_by_number(numbers, pattern):
    assert sorted(map(pattern.format, numbers), key=natural_order) == [pattern.format(n) for n in sorted(numbers)]


@settings(derandomize=True, deadline=None)
@given(st.sets(st.integers(0, 3000)))
def test_times_sort_by_value(milliseconds):
    names = [f"{9 + time / 1000:g}.png" for time in sorted(milliseconds) if time % 1000]
    assert sorted(names[::-1], key=natural_order) == names
