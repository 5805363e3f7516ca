import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from mixwell.numerics.distinct import distinct

NUMBERS = st.integers(-3, 6) | st.sampled_from([0.5, 1e-20, -0.0, 2.0**53, 1e308, -1e308, np.inf, -np.inf])


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(-3, 6), max_size=30) | st.lists(NUMBERS, max_size=30),
    st.sampled_from([0, 0.1, 2**53]),
)
def test_counting_gives_what_sorting_does(numbers, shift):
    values = np.array(numbers) + shift
    np.testing.assert_equal(distinct(values), np.unique(values, return_inverse=True))
