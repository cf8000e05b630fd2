"""What each kind of evidence says of a bidder, and how sure that is."""

from dataclasses import dataclass
from typing import Literal

from floorcast.measurement.pacing import CLEARLY_PACES, SEEMS_TO_PACE
from floorcast.model_store.bidders import Evidence
from floorcast.model_store.climb import CLEAR_MEMORY, CLEAR_NOTCH

Sureness = Literal["sure", "likely", "no sign", "cannot tell"]
# A score of this many standard errors is a sign, though one bidder in forty gives it by chance.
FAINT = 2.0
EXPLANATION = (
    "A bidder reads floors if it bids more when it is told a higher one, and learns them if past "
    "floors change its bids. It paces a budget if it takes a smaller share of busy days. One that "
    "learns slowly or vaguely can seem to ignore floors until held steps have tested it."
)


@dataclass(frozen=True)
class Habits:
    reads: Sureness
    learns: Sureness
    paces: Sureness
    ignores: Sureness

    @classmethod
    def of(
        cls, response: Evidence, notch: float, memory: float, pacing: float, crowds: bool = False
    ) -> Habits:
        """Scores are in standard errors, and NaN where nothing was measured.

        Bids that `crowd` just above floors that were not drawn at random may be read or learned.
        """
        learns = min(
            _sureness(notch, CLEAR_NOTCH), _sureness(memory, CLEAR_MEMORY), key=_ORDER.index
        )
        reads: Sureness = "likely" if crowds and learns != "sure" else "cannot tell"
        if response != Evidence.TOO_LITTLE:
            reads = "sure" if response == Evidence.RESPONDS else "no sign"
        ignores: Sureness = "no sign" if {reads, learns} & {"sure", "likely"} else "cannot tell"
        if reads == "no sign" and ignores == "cannot tell":
            ignores = "sure" if memory < FAINT else "likely"
        return cls(reads, learns, _sureness(pacing, CLEARLY_PACES, SEEMS_TO_PACE), ignores)

    def __str__(self) -> str:
        found = {
            "reads floors": self.reads,
            "learns floors": self.learns,
            "paces a budget": self.paces,
            "ignores floors": self.ignores,
        }
        shown = (f"{habit} ({sure})" for habit, sure in found.items() if sure in ("sure", "likely"))
        return ", ".join(shown) or "cannot tell"


_ORDER: tuple[Sureness, ...] = ("sure", "likely", "no sign", "cannot tell")


def _sureness(score: float, clear: float, faint: float = FAINT) -> Sureness:
    if score > faint:
        return "sure" if score > clear else "likely"
    return "no sign" if score <= faint else "cannot tell"
