"""What `export prebid` says of the file that it wrote."""

from floorcast.export.prebid.run import ExportedFile
from floorcast.reports.changes_table import changes_table, floors_text, share_text, what_changes
from floorcast.reports.report import Part, Report
from floorcast.reports.table import Table


def prebid_report(exported: ExportedFile, currency: str) -> Report:
    changes, weights = exported.changes, exported.weights
    everything, group = changes.segments[-1], exported.file["modelGroups"][0]
    findings = [f"Rules: {len(group['values'])}, by {', '.join(group['schema']['fields'])}."]
    if "off" not in weights and changes.moved:
        findings.append(
            f"{weights['model']}% of auctions get the new floors, {weights['control']}% keep the "
            f"current ones as control, and {weights['explore']}% explore."
        )
    elif "off" not in weights:
        findings.append(f"{weights['explore']}% of auctions explore, and the rest do not change.")
    if weights.get("explore") and everything.new.revenue > 0:
        cost = changes.explored_revenue / everything.new.revenue - 1
        findings.append(
            f"An exploring auction gets floors from {floors_text(*changes.explored_floors)} "
            f"{currency}, and is expected to earn {cost:+.1%} against the rest."
        )
    if changes.single_floor_revenue is not None and everything.now.revenue > 0:
        gain = changes.single_floor_revenue / everything.now.revenue - 1
        findings.append(
            f"With one floor for all bidders, revenue would change by {gain:+.1%}. Compare with "
            "that: an export without --bidders estimates in another way."
        )
    if exported.unlike_log:
        findings.append(
            f"{share_text(exported.unlike_log)} of the log's impressions had another floor than "
            "the one taken as current here. If that is wrong, give your floors with --current."
        )
    table = changes_table(changes.segments, changes.basis, exported.impressions, currency)
    rows = [
        [name, floors_text(*ends[:2]), floors_text(*ends[2:])]
        for name, ends in changes.bidders.items()
    ]
    by_bidder = [Table("Each bidder", ("Bidder", "Floor now", "New floor"), rows)] if rows else []
    tables: list[Part] = [table, *by_bidder] if changes.moved else []
    return Report("Prebid floors", _verdict(exported), tables, findings + exported.notes)


def _verdict(exported: ExportedFile) -> str:
    changes = exported.changes
    if not changes.moved:
        return (
            "The rules keep the floors taken as current."
            if exported.unlike_log
            else "The rules keep the floors in use."
        )
    return what_changes(changes.moved, changes.segments[-1])
