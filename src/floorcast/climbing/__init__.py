"""Moves floors, round by round, towards the most revenue once bidders have settled."""
