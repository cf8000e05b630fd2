"""Metrics, uplift and reports."""
