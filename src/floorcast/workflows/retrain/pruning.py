"""Which model versions and outcome logs are old enough to pass over or remove."""

import re
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from itertools import pairwise
from pathlib import Path

from floorcast.atomic import draft_in
from floorcast.auction import Auction
from floorcast.model_store.versions import version_folder, versions
from floorcast.settings import Settings

# Gateways move to a new version within seconds. This leaves time for slow volumes.
HANDOVER_SECONDS = 3600
GATEWAY_FILE = re.compile(r"\d\d-[0-9a-f]{32}\.jsonl")


def prune_versions(
    models: Path, auction: Auction, settings: Settings, in_use: Collection[str]
) -> list[int]:
    """Remove all but the newest, the pinned, those `in_use` and those only just replaced."""
    found = versions(models, auction)
    old = [
        version
        for newer, version in pairwise(found[settings.retrain.keep_versions - 1 :])
        if version != settings.pin.get(auction.value)
        and str(version) not in in_use
        and time.time() - version_folder(models, auction, newer).stat().st_ctime > HANDOVER_SECONDS
    ]
    for version in old:
        with draft_in(models) as hidden:  # No reader ever sees half a version.
            version_folder(models, auction, version).rename(hidden)
    return old


def older_than(days: float, files: Sequence[Path]) -> list[Path]:
    """The gateway's own files whose day ended more than `days` before the newest day began."""
    dated = {path: day for path in files if (day := _day_written(path))}
    today = datetime.now(UTC).date()
    newest = max((day for day in dated.values() if day <= today), default=today)
    return [path for path, day in dated.items() if (newest - day).days - 1 >= days]


def prune_logs(files: Sequence[Path], settings: Settings) -> list[Path]:
    days = settings.retrain.keep_log_days
    old = [] if days is None else older_than(days, files)
    for path in old:
        path.unlink(missing_ok=True)
    for folder in {path.parent for path in old}:
        with suppress(OSError):  # It holds something else too.
            folder.rmdir()
    return old


def _day_written(path: Path) -> date | None:
    try:
        return date.fromisoformat(path.parent.name) if GATEWAY_FILE.fullmatch(path.name) else None
    except ValueError:
        return None
