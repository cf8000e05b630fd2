"""Estimators that learn one outcome at a time."""
