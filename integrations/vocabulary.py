"""Spells what needs more than a table of synonyms in one way, whichever format it came in."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import NamedTuple

import pycountry
import ua_parser
import ua_parser.regex

from floorcast.features.synonyms import canonical, without_accents

# Real user agents are shorter. The cut bounds the cache's memory and the parser's time.
LONGEST_USER_AGENT = 512
TELEVISION = re.compile(r"smart-?tv|hbbtv|appletv|googletv|android tv|crkey|roku|bravia|\baft[a-z]")
HOST = r"^(?:[a-z][a-z0-9+.-]*://)?(?:[^/?#@]*@)?(?:www\.)?([^/?#:]*)"


class Agent(NamedTuple):
    browser: str
    os: str
    device: str


def read_user_agent(text: str) -> Agent:
    """Each part is empty where the text does not tell."""
    return _parse_user_agent(text[:LONGEST_USER_AGENT]) if text else Agent("", "", "")


@lru_cache(maxsize=20_000)
def _parse_user_agent(text: str) -> Agent:
    parsed = _resolver()(text, ua_parser.Domain.USER_AGENT | ua_parser.Domain.OS)
    browser = canonical("browser", parsed.user_agent.family) if parsed.user_agent else ""
    os = canonical("os", parsed.os.family) if parsed.os else ""
    # The parser names a device's model but not its kind.
    text = text.lower()
    if TELEVISION.search(text):
        device = "tv"
    elif "ipad" in text or "tablet;" in text or (os == "android" and _android_tablet(text)):
        device = "tablet"
    elif "mobi" in text or os in ("ios", "android"):
        device = "mobile"
    else:
        device = "desktop" if os in ("windows", "macos", "linux", "chromeos") else ""
    return Agent(browser, os, device)


@cache
def _resolver() -> ua_parser.regex.Resolver:
    # The patterns for device models take most of the memory and the start-up, and go unused.
    browsers, systems, _ = ua_parser.load_lazy_builtins()
    return ua_parser.regex.Resolver((browsers, systems, []))


def _android_tablet(text: str) -> bool:
    return text.startswith("mozilla") and "mobi" not in text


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


def host(address: str) -> str:
    """The site in a URL or a domain name, without `www.`."""
    found = re.match(HOST, address.strip().lower())
    return found[1] if found else ""


def largest_size(sizes: Iterable[tuple[int, int]]) -> str:
    """One size to stand for a slot that takes several, whatever their order. Empty if none."""
    area, width, height = max(((w * h, w, h) for w, h in sizes), default=(0, 0, 0))
    return f"{width}x{height}" if area else ""


def warm_up() -> None:
    """Load the parser and the tables now, so that no request waits for them."""
    read_user_agent("Mozilla/5.0")
    region_code("us", "new jersey")
