"""Tail probabilities. Loading scipy for these would take longer than a small log does."""

import math


def below(score: float) -> float:
    """The chance that a standard normal variable is below this."""
    return math.erfc(-score / math.sqrt(2)) / 2


def of_pearson(statistic: float, freedom: int) -> float:
    """The chance that a chi-squared variable with these degrees of freedom is above this."""
    if (half := statistic / 2) <= 0:
        return 1.0
    # The incomplete gamma function, built up in whole steps from its value at 0 or at 1/2.
    powers = (freedom / 2 - step for step in range(1, freedom // 2 + 1))
    terms = (math.exp(each * math.log(half) - half - math.lgamma(each + 1)) for each in powers)
    return sum(terms, math.erfc(math.sqrt(half)) if freedom % 2 else 0.0)
