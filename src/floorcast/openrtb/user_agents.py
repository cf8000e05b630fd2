"""The browser, operating system and kind of device in a user agent."""

import re
from functools import cache, lru_cache
from typing import NamedTuple

import ua_parser
import ua_parser.regex

from floorcast.features.synonyms import canonical

# Real user agents are shorter. The cut bounds the cache's memory and the parser's time.
LONGEST_USER_AGENT = 512
TELEVISION = re.compile(r"smart-?tv|hbbtv|appletv|googletv|android tv|crkey|roku|bravia|\baft[a-z]")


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
