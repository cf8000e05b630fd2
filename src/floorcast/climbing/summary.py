"""What a user should know of a new model's climb."""

from floorcast.auction import Auction
from floorcast.climbing.cells import FEWEST_TO_COMPARE
from floorcast.model_store.model import Model


def climb_summary(model: Model) -> list[str]:
    if not (climb := model.climb):
        return []
    lines, remembers = [], climb.parts.remembers()
    if learners := sorted(climb.parts.names[1:][remembers[1:]]):
        lines.append(
            f"Learn from past floors, so only held steps can cut theirs: {', '.join(learners)}."
        )
    if remembers[0]:
        lines.append(
            "The top bids have learned your floors, so only held steps can cut the single floor."
        )
    count, by = len(climb.cells.keys), " and ".join(climb.cells.fields)
    if held_out := int(climb.cells.held_out.sum()):
        lines.append(f"Of {count} cells by {by}, {held_out} are held out and keep your floors.")
    elif count < FEWEST_TO_COMPARE:
        lines.append(
            f"No cell is held out, so no settled gain can be shown. That takes {FEWEST_TO_COMPARE} "
            f"sites or placements with steady traffic, and the log has {count}."
        )
    else:
        lines.append(
            "No cell is held out yet. That starts when you retrain on this model's auctions."
        )
    if climb.floors.steps.any():
        lines.append(
            f"Round {climb.round.number:.0f} holds its steps for {climb.round.days:.0f} days."
        )
    elif model.manifest.auction is Auction.FIRST and not climb.round.number:
        lines.append("Retrain at least weekly, and floors climb towards the most settled revenue.")
    return lines
