"""How every export shows what its floors will change."""

from floorcast.export.changes import SegmentChange
from floorcast.reports.table import Table
from floorcast.reports.wording import IMMEDIATE

COLUMNS = (
    "Segment", "Share", "Floor now", "New floor", "Fill now", "New fill",
    "Revenue now", "New revenue", "Money",
)  # fmt: skip


def changes_table(
    segments: list[SegmentChange], basis: str, impressions: int, currency: str
) -> Table:
    note = (
        f"{basis} {IMMEDIATE} Revenue is in {currency} for a thousand impressions. "
        "Money is the change in "
        f"{currency} on the logs' {impressions:,} impressions, if all had the new floors."
    )
    return Table("What will change", COLUMNS, [_row(each, impressions) for each in segments], note)


def what_changes(moved: float, everything: SegmentChange) -> str:
    """`moved` is the share of impressions whose floor changes."""
    _, _, now, new = everything
    revenue = (
        f", and immediate revenue by {new.revenue / now.revenue - 1:+.1%}"
        if now.revenue > 0
        else ""
    )
    return (
        f"The floor changes on {share_text(moved)} of impressions. Fill is expected to go from "
        f"{now.fill:.1%} to {new.fill:.1%}{revenue}."
    )


def share_text(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 else "under 0.1%"


def floors_text(lowest: float, highest: float) -> str:
    ends = dict.fromkeys((lowest, highest))
    return " to ".join(f"{each:.2f}" if each == round(each, 2) else f"{each:g}" for each in ends)


def _row(segment: SegmentChange, impressions: int) -> list[str]:
    name, share, now, new = segment
    money = (new.revenue - now.revenue) * share * impressions / 1000
    return [
        name, f"{share:.1%}", floors_text(*now[:2]), floors_text(*new[:2]),
        f"{now.fill:.1%}", f"{new.fill:.1%}",
        f"{now.revenue:.3f}", f"{new.revenue:.3f}", f"{money:+,.2f}",
    ]  # fmt: skip
