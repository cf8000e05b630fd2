"""Packs pricing's floors into the rules of a host."""
