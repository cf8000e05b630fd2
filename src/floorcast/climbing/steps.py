"""Deals the steps that a round holds."""

import numpy as np

from floorcast.arrays import Flags, Floats
from floorcast.climbing.rounds import FEWEST_CELLS, multiples_for, planned_floors
from floorcast.model_store.bidders import Evidence
from floorcast.model_store.climb import Climb

# A bidder with blurred beliefs leaves no notch, and at a low floor nothing shows that it learns.
# So a deep cut is first held against an ordinary floor, for this many rounds.
DEEP_CUT, PROBING_ROUNDS = 0.75, 2
# That floor is this share of the price level, and from the current floor up to this multiple of it.
ORDINARY_FLOOR, HIGHEST_PROBE = 0.8, 1.5


def with_steps(
    climb: Climb, sizes: Floats, weights: Floats, currents: Floats, rng: np.random.Generator
) -> Climb:
    """`weights` is each cell's revenue, or 0 if it takes no step."""
    signs, parts = _signs(climb, weights, rng), climb.parts
    if not signs.any():
        return climb._replace(floors=climb.floors._replace(steps=signs))
    currents, levels = np.nan_to_num(currents)[:, None], climb.cells.levels[:, None]
    cuts, _ = planned_floors(climb, currents[:, 0])
    probing = (weights @ cuts < DEEP_CUT * (weights @ currents)) & _may_probe(climb) & (sizes > 0)
    tops = np.clip(ORDINARY_FLOOR * levels, currents, HIGHEST_PROBE * currents)
    middles = (cuts + tops) / 2
    own = probing & (signs != 0) & (cuts < tops)
    floors = climb.floors._replace(
        homes=np.where(own, multiples_for(middles, currents, levels), climb.floors.homes),
        steps=signs * np.where(own, 1 - cuts / np.maximum(middles, 1e-12), sizes),
    )
    parts = parts._replace(modelled=parts.modelled & ~probing, probes=parts.probes + probing)
    return climb._replace(floors=floors, parts=parts)


def _may_probe(climb: Climb) -> Flags:
    parts = climb.parts
    cut_at_once = parts.modelled | (parts.responses == Evidence.IGNORES)
    return np.asarray(cut_at_once & ~parts.remembers() & (parts.probes < PROBING_ROUNDS))


def _signs(climb: Climb, weights: Floats, rng: np.random.Generator) -> Floats:
    """Every second round turns the last one's steps over. The others deal them anew.

    Cells of about the same weight make a pair, of which one goes up and the other down.
    """
    order = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
    signs = np.zeros_like(climb.floors.steps)
    tosses = rng.choice([-1.0, 1.0], (len(order) // 2 + 1, signs.shape[1]))
    signs[order] = np.stack([tosses, -tosses], 1).reshape(-1, signs.shape[1])[: len(order)]
    if climb.round.number % 2:
        signs = np.where(signs * climb.floors.steps != 0, -np.sign(climb.floors.steps), signs)
    return signs * (len(order) >= FEWEST_CELLS)
