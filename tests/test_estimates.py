import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from keras_a3c.estimates import Estimate, p_value_of_difference, paired_difference

SEEDS, SIZES = st.integers(0, 10**6), st.integers(3, 40)


@given(SEEDS, SIZES, SIZES, st.floats(0.1, 10))
def test_p_values_match_scipys_t_tests(seed, size, other_size, spread):
    random = np.random.default_rng(seed)
    (a, paired), b = random.normal(size=(2, size)), random.normal(1, spread, other_size)
    both = [stats.ttest_ind(a, b, equal_var=equal).pvalue for equal in (False, True)]
    assert p_value_of_difference(a, b) == pytest.approx(max(both))
    assert paired_difference(a, paired).p_value == pytest.approx(stats.ttest_rel(a, paired).pvalue)


@pytest.mark.parametrize("scores", [[7], [0.1] * 3, [0.1 + 0.2, 0.3], [0, 0]])
def test_scores_that_differ_by_rounding_at_most_give_no_interval(scores):
    assert Estimate.of_mean(scores).interval is None
    assert p_value_of_difference(scores, scores[::-1]) == 1
    assert paired_difference(scores, scores[::-1]).p_value == 1


def test_a_single_score_is_never_significantly_different():
    assert p_value_of_difference([9], [1, 2, 1]) == paired_difference([9], [1]).p_value == 1
