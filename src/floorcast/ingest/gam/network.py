"""Ad Manager's files are in the network's own time zone and currency."""

from floorcast.settings import Settings


def network_settings(settings: Settings) -> Settings:
    """The settings with which to read the cells of such a file."""
    logs = settings.logs.model_copy(update={"time_zone": settings.gam.time_zone or "UTC"})
    currency = settings.gam.currency or settings.currency
    return settings.model_copy(update={"logs": logs, "currency": currency})
