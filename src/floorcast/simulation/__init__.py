"""Simulated markets, for trying and testing floors."""
