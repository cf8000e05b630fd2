from math import exp, inf

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.special import ndtri

from floorcast.pricing._censored import moments_between, quantile


def integrated(low, high):
    """Measured from the densest point, so that nothing underflows or cancels."""
    peak = min(max(0.0, low), high)
    reach = 40 / max(1, abs(peak))
    ends = max(low - peak, -reach), min(high - peak, reach)

    def integral(weight):
        return quad(lambda t: weight(t) * exp(-t * (peak + t / 2)), *ends, epsabs=0)[0]

    mass = integral(lambda t: 1)
    shift = integral(lambda t: t - ends[0]) / mass + ends[0]
    return peak + shift, integral(lambda t: (t - shift) ** 2) / mass


@pytest.mark.parametrize("low", [-1e5, -300, -38, -7, -2, -0.1, 0, 1, 5.99, 6.01, 12, 39, 1e5])
def test_moments_match_numerical_integration(low):
    widths = [1e-9, 1e-5, 1e-3, 0.04, 0.09, 0.3, 0.6, 3, 50, inf]
    for ends in [(-inf, low), *((low, low + width) for width in widths)]:
        mean, variance = moments_between(*ends)
        expected_mean, expected_variance = integrated(*ends)
        assert mean == pytest.approx(expected_mean, rel=1e-10, abs=1e-10), ends
        assert variance == pytest.approx(expected_variance, rel=1e-7, abs=0), ends


def test_no_bounds_teach_nothing_and_equal_bounds_are_exact():
    assert moments_between(-inf, inf) == (0, 1)
    assert moments_between(-3.5, -3.5) == (-3.5, 0)


@given(st.lists(st.floats(allow_nan=False), min_size=2, max_size=2).map(sorted))
def test_moments_stay_within_the_interval(ends):
    mean, variance = moments_between(*ends)
    assert ends[0] <= mean <= ends[1]
    assert 0 <= variance <= 1


@given(st.floats(0, 1, allow_subnormal=False))
def test_quantile_matches_scipy(p):
    assert quantile(p) == pytest.approx(ndtri(p), rel=1e-12, abs=1e-14)
