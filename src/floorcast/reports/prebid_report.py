"""What `export prebid` says of the file that it wrote."""

from floorcast.integrations.prebid.export import Exported
from floorcast.integrations.prebid.exporting.changes import Expected, Segment
from floorcast.reports.report import Report
from floorcast.reports.table import Table

COLUMNS = (
    "Segment", "Share", "Floor now", "New floor", "Fill now", "New fill",
    "Revenue now", "New revenue", "Money",
)  # fmt: skip


def prebid_report(exported: Exported, currency: str) -> Report:
    changes, weights = exported.changes, exported.weights
    everything, group = changes.segments[-1], exported.file["modelGroups"][0]
    findings = [f"Rules: {len(group['values'])}, by {', '.join(group['schema']['fields'])}."]
    if "off" not in weights:
        findings.append(
            f"{weights['model']}% of auctions get the new floors, {weights['control']}% keep the "
            f"current ones as control, and {weights['explore']}% explore."
        )
    if weights.get("explore") and everything.new.revenue > 0:
        cost = changes.explored_revenue / everything.new.revenue - 1
        findings.append(f"An exploring auction is expected to earn {cost:+.1%} against the rest.")
    if exported.unlike_log:
        findings.append(
            f"{_share(exported.unlike_log)} of the log's impressions had another floor than the "
            "one taken as current here. If that is wrong, give your floors file with --current."
        )
    table = Table(
        "What will change",
        COLUMNS,
        [_row(each, exported.impressions) for each in changes.segments],
        f"{changes.basis} Revenue is in {currency} for a thousand impressions. Money is the change "
        f"in {currency} on the logs' {exported.impressions:,} impressions, if all had the new "
        "floors.",
    )
    return Report("Prebid floors", _verdict(exported), [table], findings + exported.notes)


def _verdict(exported: Exported) -> str:
    changes = exported.changes
    if not changes.moved:
        return (
            "The rules keep the floors taken as current."
            if exported.unlike_log
            else "The rules keep the floors in use."
        )
    _, _, now, new = changes.segments[-1]
    revenue = f", and revenue by {new.revenue / now.revenue - 1:+.1%}" if now.revenue > 0 else ""
    return (
        f"The floor changes on {_share(changes.moved)} of impressions. Fill is expected to go from "
        f"{now.fill:.1%} to {new.fill:.1%}{revenue}."
    )


def _share(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 else "under 0.1%"


def _floors(expected: Expected) -> str:
    ends = dict.fromkeys((expected.lowest_floor, expected.highest_floor))
    return " to ".join(f"{each:.2f}" if each == round(each, 2) else f"{each:g}" for each in ends)


def _row(segment: Segment, impressions: int) -> list[str]:
    name, share, now, new = segment
    money = (new.revenue - now.revenue) * share * impressions / 1000
    return [
        name, f"{share:.1%}", _floors(now), _floors(new), f"{now.fill:.1%}", f"{new.fill:.1%}",
        f"{now.revenue:.3f}", f"{new.revenue:.3f}", f"{money:+,.2f}",
    ]  # fmt: skip
