"""The standard normal, for filters whose observations are only known to lie in an interval."""

from libc.math cimport INFINITY, M_SQRT1_2, erfc, exp, fmax, fmin, log, sqrt


cdef inline double normal_density(double x) noexcept nogil:
    return 0.3989422804014327 * exp(-0.5 * x * x)


cdef inline double normal_above(double x) noexcept nogil:
    return 0.5 * erfc(x * M_SQRT1_2)


cdef inline double normal_quantile(double p) noexcept nogil:
    """The x with P(Z < x) = p. It is infinite at and beyond 0 and 1."""
    if p <= 0 or p >= 1:
        return -INFINITY if p <= 0 else INFINITY
    cdef double tail = p if p < 0.5 else 1 - p
    cdef double t = sqrt(-2 * log(tail))
    # Abramowitz and Stegun 26.2.22 is within 0.003; each step of Halley's method cubes the error.
    cdef double x = t - (2.30753 + 0.27061 * t) / (1 + t * (0.99229 + 0.04481 * t))
    cdef double step
    cdef int _
    for _ in range(2):
        step = (normal_above(x) - tail) / normal_density(x)
        x += step / (1 - 0.5 * x * step)
    return -x if p < 0.5 else x


cdef inline void truncated_moments(
    double low, double high, double* mean, double* variance
) noexcept nogil:
    """The mean and variance of a standard normal that is known to lie in [low, high].

    Either end may be infinite, and the ends may be equal.
    """
    cdef bint reflected = low + high < 0
    if reflected:
        low, high = -high, -low
    if low >= high:
        mean[0], variance[0] = low, 0
    elif (high - low) * fmax(1, high) < 0.5:
        _narrow_moments(low, high, mean, variance)
    elif low > 6:
        _tail_moments(low, high, mean, variance)
    else:
        # Beyond 40 the density is 0 in double precision, and a finite end avoids 0 * inf.
        _central_moments(fmax(low, -40), fmin(high, 40), mean, variance)
    if reflected:
        mean[0] = -mean[0]


cdef inline void _central_moments(
    double low, double high, double* mean, double* variance
) noexcept nogil:
    cdef double at_low = normal_density(low), at_high = 0, mass = normal_above(low)
    if high < 40:
        at_high = normal_density(high)
        mass -= normal_above(high)
    mean[0] = (at_low - at_high) / mass
    variance[0] = 1 + (low * at_low - high * at_high) / mass - mean[0] * mean[0]


cdef inline void _narrow_moments(
    double low, double high, double* mean, double* variance
) noexcept nogil:
    # The closed form cancels here, but the density is nearly flat: six-point Gauss-Legendre.
    cdef double[3] nodes = [0.2386191860831969, 0.6612093864662645, 0.9324695142031521]
    cdef double[3] weights = [0.4679139345726910, 0.3607615730481386, 0.1713244923791704]
    cdef double half = 0.5 * (high - low), middle = low + half
    cdef double mass = 0, first = 0, second = 0, t, weight
    cdef int point
    for point in range(6):
        t = half * (nodes[point // 2] if point % 2 else -nodes[point // 2])
        weight = weights[point // 2] * exp(-t * (middle + 0.5 * t))
        mass += weight
        first += weight * t
        second += weight * t * t
    first /= mass
    mean[0] = middle + first
    variance[0] = second / mass - first * first


cdef inline void _tail_moments(
    double low, double high, double* mean, double* variance
) noexcept nogil:
    # Moments of Z - low: those of the whole tail, less those of the part beyond `high`.
    cdef double width = high - low, first, second, far_first, far_second
    cdef double beyond = exp(-0.5 * width * (low + high))
    _excess_moments(low, &first, &second)
    if beyond > 0:
        _excess_moments(high, &far_first, &far_second)
        beyond *= (low + first) / (high + far_first)
        first = (first - beyond * (far_first + width)) / (1 - beyond)
        second = (second - beyond * (far_second + width * (2 * far_first + width))) / (1 - beyond)
    mean[0] = low + first
    variance[0] = second - first * first


cdef inline void _excess_moments(double x, double* first, double* second) noexcept nogil:
    # E[Z - x] and E[(Z - x)²] given Z > x, from Laplace's continued fraction for Mills' ratio.
    cdef double rest = 0
    cdef int depth
    for depth in range(24, 1, -1):
        rest = depth / (x + rest)
    first[0] = 1 / (x + rest)
    second[0] = first[0] * rest
