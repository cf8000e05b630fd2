"""What `export gam` says of the ladder and the sheet that it wrote."""

from floorcast.export.gam.run import ExportedLadder
from floorcast.reports.changes_table import changes_table, share_text, what_changes
from floorcast.reports.report import Report


def gam_report(exported: ExportedLadder, currency: str) -> Report:
    steps, changes = [step for step in exported.ladder if step], exported.changes
    findings = [
        f"Enter the {len(steps)} pricing rules of {exported.sheet}, from {steps[0]:.2f} to "
        f"{steps[-1]:.2f} {currency}, and put the ladder of {exported.settings} in your settings.",
        f"The page must send each floor as the key {exported.key}, with two decimals. Where rules "
        "overlap the higher price applies, so take this inventory out of your other rules.",
    ]
    if changes.ladder_cost is not None:
        findings.append(
            f"The steps should earn {changes.ladder_cost:+.2%} against floors of any price."
        )
    if changes.without_rule:
        findings.append(
            f"The current floor of {share_text(changes.without_rule)} of impressions is not on the "
            "ladder. Control keeps that floor, and no rule would enforce it: round it to a step."
        )
    verdict = "The floors stay as they are."
    if changes.moved:
        verdict = what_changes(changes.moved, changes.segments[-1])
    table = changes_table(changes.segments, changes.basis, exported.impressions, currency)
    return Report("Ad Manager pricing rules", verdict, [table], findings + exported.notes)
