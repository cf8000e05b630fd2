"""Python's way into the inline functions of `_censored.pxd`."""


def moments_between(double low, double high):
    cdef double mean, variance
    truncated_moments(low, high, &mean, &variance)
    return mean, variance


def quantile(double p):
    return normal_quantile(p)
