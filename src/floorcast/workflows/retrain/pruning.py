"""Which model versions and outcome logs are old enough to pass over or remove."""

import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from floorcast.atomic import draft_in
from floorcast.auction import Auction
from floorcast.logs.gateway_files import older_than, priced_files
from floorcast.model_store.versions import version_folder, versions
from floorcast.settings import Settings

# Gateways move to a new version within seconds. This leaves time for slow volumes.
HANDOVER_SECONDS = 3600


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


def prune_logs(files: Sequence[Path], settings: Settings) -> list[Path]:
    days = settings.retrain.keep_log_days
    if days is None:
        return []
    old = older_than(days, files)
    for path in older_than(days, [*files, *priced_files(old)]):
        path.unlink(missing_ok=True)
    for folder in {path.parent for path in old}:
        with suppress(OSError):  # It holds something else too.
            folder.rmdir()
    return old
