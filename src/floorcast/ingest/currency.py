"""Puts a log's prices in the currency of the settings."""

import polars as pl

from floorcast.logs.bids import in_currency
from floorcast.logs.schema import PRICE_COLUMNS
from floorcast.settings import Settings

# What a gateway writes beside a row that is in another currency than its own.
LOGGED_RATE, LOGGED_RATE_IN = "logged_rate", "logged_rate_in"


def rates_of(log: pl.DataFrame, settings: Settings, logged: bool = True) -> pl.Series:
    """Each row's rate in the settings, or else the one that the gateway had when it logged it."""

    def configured(name: str) -> pl.Series:
        currencies = log[name].cast(pl.String).fill_null(settings.currency)
        return currencies.replace_strict(
            settings.all_rates(), default=None, return_dtype=pl.Float64
        )

    rates = configured("currency")
    if logged and rates.has_nulls() and LOGGED_RATE in log and LOGGED_RATE_IN in log:
        own = log[LOGGED_RATE].cast(pl.Float64, strict=False) * configured(LOGGED_RATE_IN)
        return rates.fill_null(own)
    return rates


def converted(log: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Every row's currency must have a rate."""
    if "currency" not in log:
        return log
    if (log["currency"] != settings.currency).any():
        rate = rates_of(log, settings)
        prices = [name for name in (*PRICE_COLUMNS, "header_bids", "bid") if name in log]
        log = log.with_columns(pl.col(prices) * rate)
        if "bids" in log:
            log = log.with_columns(in_currency(log["bids"], rate))
    return log.with_columns(currency=pl.lit(settings.currency))
