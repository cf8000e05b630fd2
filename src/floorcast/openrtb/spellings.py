"""Spells what needs more than a table of synonyms in one way, whichever format it came in."""

import re
from collections.abc import Iterable
from functools import cache

import pycountry

from floorcast.features._hasher import scrubbed_url
from floorcast.features.synonyms import canonical, without_accents

# A password may itself hold an `@`, so the host follows the last one.
_find_host = re.compile(r"\s*(?:[\w+.-]*:?//)?(?:[^/?#]*@)?([^/?#:;\s]*)").match


def product_name(column: str, name: str) -> str:
    """A browser or an operating system without its version: `Safari (iPad) 17.Any` is `safari`."""
    return canonical(
        column, re.sub(r"\s+(\(|\d|(any|other|unknown|xp|vista)\b).*", "", name.lower())
    )


def region_code(country: str, region: str) -> str:
    """The ISO 3166-2 code without its country, for `New Jersey`, `US-NJ` or `NJ`."""
    country, region = canonical("country", country), region.strip().lower()
    region = region.removeprefix(f"{country}-")
    return _region_codes().get((country, without_accents(region)), region)


@cache
def _region_codes() -> dict[tuple[str, str], str]:
    # Where a region and a province within it share a name, the region comes last and wins.
    areas = sorted(pycountry.subdivisions, key=lambda area: area.parent_code is None)
    return {
        (area.country_code.lower(), without_accents(name.strip().lower())): area.code[3:].lower()
        for area in areas
        for name in re.findall(r"[^\[\]]+", area.name)
    }


def whole_host(address: str) -> str:
    """The site in a URL or a domain name."""
    found = _find_host(address)
    return found[1].lower() if found else ""


def host(address: str) -> str:
    """The same, without `www.`."""
    return whole_host(address).removeprefix("www.")


def scrubbed_if_url(value: str) -> str:
    """For a field of a page's own, which may be a URL. Other text may well hold a `#`."""
    return scrubbed_url(value) if "://" in value or value.startswith("//") else value


def largest_size(sizes: Iterable[tuple[int, int]]) -> str:
    """One size to stand for a slot that takes several, whatever their order. Empty if none."""
    area = width = height = 0
    for w, h in sizes:
        if (w * h, w) > (area, width):
            area, width, height = w * h, w, h
    return f"{width}x{height}" if area else ""
