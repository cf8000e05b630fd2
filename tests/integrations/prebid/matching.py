"""Prebid's choice of rule, written out plainly."""

import itertools


def matching_rule(keys, values):
    spellings = itertools.product(*([value, "*"] for value in values))
    return next(key for key in sorted(spellings, key=lambda key: key.count("*")) if key in keys)
