"""Pricing rules for Google Ad Manager."""
