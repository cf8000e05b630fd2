"""Estimators that predict a value and then learn from it, one row at a time.

A censored row's value is a bound: the real one lies below it.
"""

import numpy as np

from libc.math cimport INFINITY, fmax, sqrt

from floorcast.pricing._censored cimport truncated_moments

# Keeps a filter awake after a long run of equal values.
cdef double LEAST_NOISE = 1e-4
cdef double PRIOR_VARIANCE = 10


cdef class Filter:
    cdef readonly double noise
    cdef double forgetting, count, mean, variance
    cdef Py_ssize_t width

    def __init__(self, Py_ssize_t width, double forgetting):
        self.width, self.forgetting = width, forgetting
        self.noise = self.count = 1

    def run(self, const double[:, ::1] features, const double[::1] values, censored):
        """The mean and the standard deviation that were predicted for each row before it."""
        cdef const unsigned char[::1] hidden = np.ascontiguousarray(censored, bool).view(np.uint8)
        cdef Py_ssize_t row, rows = values.shape[0]
        if not rows == features.shape[0] == hidden.shape[0] or features.shape[1] < self.width:
            raise ValueError(f"each value needs {self.width} features and a censored flag")
        if not (np.isfinite(features).all() and np.isfinite(values).all()):
            raise ValueError("features and values must be finite")
        predicted = np.empty((2, rows))
        cdef double[:, ::1] out = predicted
        with nogil:
            for row in range(rows):
                self.predict(&features[row, 0])
                out[0, row], out[1, row] = self.mean, sqrt(self.variance)
                self.learn(values[row], hidden[row])
        return predicted[0], predicted[1]

    cdef void predict(self, const double* features) noexcept nogil:
        pass

    cdef void learn(self, double value, bint censored) noexcept nogil:
        pass

    cdef (double, double) surprise(self, double value, bint censored) noexcept nogil:
        # The mean and variance of the prediction's error, given what the row shows.
        cdef double spread, mean, variance
        if not censored:
            return value - self.mean, 0
        spread = sqrt(self.variance)
        truncated_moments(-INFINITY, (value - self.mean) / spread, &mean, &variance)
        return mean * spread, variance * self.variance

    cdef void learn_noise(self, double square) noexcept nogil:
        self.count = self.forgetting * self.count + 1
        self.noise = fmax(self.noise + (square - self.noise) / self.count, LEAST_NOISE)


cdef class TruncatedGaussian(Filter):
    """A running mean and variance. A censored row adds its expected moments. No features."""

    def __init__(self, double forgetting):
        super().__init__(0, forgetting)

    cdef void predict(self, const double* features) noexcept nogil:
        self.variance = self.noise

    cdef void learn(self, double value, bint censored) noexcept nogil:
        error, doubt = self.surprise(value, censored)
        self.learn_noise(error * error + doubt)
        self.mean += error / self.count


cdef class Regression(Filter):
    cdef readonly object weights, covariance
    cdef double[::1] w, reach
    cdef double[:, ::1] p

    def __init__(self, Py_ssize_t width, double forgetting):
        super().__init__(width, forgetting)
        self.w = self.weights = np.zeros(width)
        self.p = self.covariance = PRIOR_VARIANCE * np.eye(width)
        self.reach = np.zeros(width)

    cdef double project(self, const double* x) noexcept nogil:
        # Sets the mean to x'w and the reach to Px, and returns x'Px.
        cdef double mean = 0, doubt = 0, reach
        cdef Py_ssize_t i, j
        for i in range(self.width):
            reach = 0
            for j in range(self.width):
                reach += self.p[i, j] * x[j]
            self.reach[i] = reach
            mean += self.w[i] * x[i]
            doubt += reach * x[i]
        self.mean = mean
        return doubt

    cdef void correct(self, double step, double shrink) noexcept nogil:
        # w += step Px and P -= shrink Px x'P, mirrored so that rounding leaves P symmetric.
        cdef Py_ssize_t i, j
        for i in range(self.width):
            self.w[i] += step * self.reach[i]
            for j in range(i + 1):
                self.p[i, j] -= shrink * self.reach[i] * self.reach[j]
                self.p[j, i] = self.p[i, j]


cdef class RecursiveLeastSquares(Regression):
    """Least squares in which each new row discounts the older ones. It skips censored rows."""

    cdef double leverage
    cdef double[:, ::1] axes
    cdef Py_ssize_t turn

    def __init__(self, Py_ssize_t width, double forgetting):
        super().__init__(width, forgetting)
        self.axes = np.eye(width)

    cdef void predict(self, const double* features) noexcept nogil:
        self.leverage = 1 + self.project(features)
        self.variance = self.noise * self.leverage

    cdef void learn(self, double value, bint censored) noexcept nogil:
        if censored:
            return
        cdef double error = value - self.mean, growth = 1 / self.forgetting
        cdef Py_ssize_t i, j
        self.correct(error / self.leverage, 1 / self.leverage)
        self.learn_noise(error * error / self.leverage)
        for i in range(self.width):
            for j in range(self.width):
                self.p[i, j] *= growth
        # Where the features never vary, that growth would overflow P. So the weights take turns
        # to get back the share of their prior certainty that has been forgotten.
        cdef double regained = self.width * (1 - self.forgetting) / PRIOR_VARIANCE
        self.turn = (self.turn + 1) % self.width
        self.correct(0, regained / (1 + regained * self.project(&self.axes[self.turn, 0])))


cdef class CensoredKalman(Regression):
    """Weights that take a random step of variance `drift` on each row.

    The noise is estimated by online EM, and `forgetting` discounts that estimate alone.
    """

    cdef double drift

    def __init__(self, Py_ssize_t width, double forgetting, double drift):
        super().__init__(width, forgetting)
        self.drift = drift

    cdef void predict(self, const double* features) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.width):
            self.p[i, i] += self.drift
        self.variance = self.noise + self.project(features)

    cdef void learn(self, double value, bint censored) noexcept nogil:
        error, doubt = self.surprise(value, censored)
        cdef double share = self.noise / self.variance
        self.correct(error / self.variance, (1 - doubt / self.variance) / self.variance)
        self.learn_noise(self.noise * (1 - share) + share * share * (error * error + doubt))


cdef class KalmanRegression(CensoredKalman):
    """The plain Kalman filter, which skips censored rows."""

    cdef void learn(self, double value, bint censored) noexcept nogil:
        if not censored:
            CensoredKalman.learn(self, value, False)
