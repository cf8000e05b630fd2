# The only prices that a floor may take. Each function gives NaN where there is no such step.

from libc.math cimport NAN, isnan


cdef struct Ladder:
    # In rising order, and in the gateway's currency.
    const double* steps
    # 0 if any price will do.
    int count
    # One of the gateway's currency, in the caller's.
    double unit


cdef inline double step_at(const Ladder* ladder, int index) noexcept:
    return ladder.steps[index] * ladder.unit if 0 <= index < ladder.count else NAN


cdef inline int steps_below(const Ladder* ladder, double price) noexcept:
    cdef int low = 0, high = ladder.count, middle
    while low < high:
        middle = (low + high) // 2
        if step_at(ladder, middle) < price:
            low = middle + 1
        else:
            high = middle
    return low


# A limit such as 1.1 - 0.2 is a hair off the step that it means.
cdef inline double step_up(const Ladder* ladder, double price) noexcept:
    return step_at(ladder, steps_below(ladder, price - 1e-9))


cdef inline double step_down(const Ladder* ladder, double price) noexcept:
    return step_at(ladder, steps_below(ladder, price + 1e-9) - 1)


cdef inline double nearest_step(const Ladder* ladder, double price, double low, double high) noexcept:
    """Among the steps from `low` to `high`."""
    price = min(max(price, low), high)
    cdef double down = step_down(ladder, price), up = step_up(ladder, price)
    if not up <= high + 1e-9:
        return down if down >= low - 1e-9 else NAN
    return down if down >= low - 1e-9 and price - down <= up - price else up
