import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from floorcast import chance


@given(st.floats(-30, 30), st.floats(0, 2000), st.integers(1, 101))
def test_tails_are_those_of_scipy(score, statistic, freedom):
    assert chance.below(score) == pytest.approx(stats.norm.cdf(score), rel=1e-9)
    assert chance.of_pearson(statistic, freedom) == pytest.approx(stats.chi2.sf(statistic, freedom))
