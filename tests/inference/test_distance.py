import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from partwise.inference.distance import Cost


@given(
    st.lists(st.floats(-20, 20) | st.just(-np.inf), min_size=1, max_size=12),
    st.floats(0.01, 9),
    st.sampled_from([1, 2]),
    st.sampled_from([np.inf, 0.5, 2.0, 3.3]),
)
def test_transforms_match_enumeration(scores, weight, power, cap):
    scores = np.array([scores, scores[::-1]], np.float32).T.copy()
    gaps = np.abs(np.arange(len(scores))[:, None] - np.arange(len(scores)))
    expected = (scores - weight * np.minimum(gaps, cap)[..., None] ** power).max(axis=1)
    assert_allclose(Cost(power, cap).transform(scores, weight), expected, rtol=1e-5, atol=1e-4)
