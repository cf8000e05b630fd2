"""Different names for one value, such as `United States`, `USA` and `US`."""

import unicodedata
from functools import cache

import pycountry

# Each canonical name, and the other names that ad servers and user-agent parsers give it.
# None is a bare number, since logs use those as opaque ids.
OTHER_NAMES = {
    "country": {
        "ae": "uae",
        "bn": "brunei",
        "cd": "democratic republic of the congo|congo (drc)|congo - kinshasa",
        "cg": "congo (republic)|congo - brazzaville",
        "ci": "ivory coast",
        "cv": "cape verde",
        "fm": "micronesia",
        "gb": "uk|great britain",
        "gm": "the gambia",
        "bs": "the bahamas",
        "kr": "republic of korea",
        "mk": "macedonia|macedonia (fyrom)",
        "mm": "myanmar (burma)|burma",
        "mo": "macau",
        "nl": "the netherlands",
        "ps": "palestine",
        "ru": "russia",
        "sz": "swaziland",
        "tr": "turkey",
        "va": "vatican city",
        "xk": "kosovo|xkx",
    },
    "device": {
        "mobile": "smartphone|smart phone|phone|mobile phone|feature phone|high end mobile",
        "desktop": "pc|personal computer|computer",
        "tv": "ctv|connected tv|connectedtv|smart tv|smarttv|set top box|set-top box",
        "dooh": "ooh|ooh device",
    },
    "os": {
        "ios": "apple ios|iphone os|ipados|apple ipados",
        "android": "google android",
        "windows": "microsoft windows|windows nt|win|win32",
        "macos": "mac os|mac os x|os x|osx|macosx|mac|macintosh|apple macos",
        "chromeos": "chrome os|chromium os|cros",
        "linux": "ubuntu|fedora|debian|gnu/linux",
        "tvos": "apple tvos|atv os x",
        "roku": "roku os",
    },
    "browser": {
        "chrome": "google chrome|chrome mobile|chrome mobile ios|mobile chrome|chromium",
        "safari": "mobile safari|apple safari|safari mobile",
        "firefox": "mozilla firefox|firefox mobile|firefox ios",
        "edge": "microsoft edge|edge mobile|ms edge",
        "ie": "internet explorer|microsoft internet explorer|msie|ie mobile",
        "opera": "opera mobile|opera mini|opera touch",
        "samsung": "samsung internet|samsung browser|samsungbrowser",
        "yandex": "yandex browser|yabrowser",
        "silk": "amazon silk",
        "webview": "android webview|chrome mobile webview|mobile safari ui/wkwebview|"
        "in-app browser",
    },
    "bandwidth": {"wifi": "wi-fi|wlan", "4g": "lte", "cellular": "mobile"},
    "media_type": {"banner": "display"},
    "ad_position": {"above": "atf|above the fold", "below": "btf|below the fold"},
}


@cache
def synonyms() -> dict[str, dict[str, str]]:
    """For each column, the canonical name of every other name. All are in lower case."""
    table = {
        column: {other: name for name, others in names.items() for other in others.split("|")}
        for column, names in OTHER_NAMES.items()
    }
    for country in pycountry.countries:
        for key in ("alpha_3", "name", "official_name", "common_name"):
            if name := getattr(country, key, "").lower():
                for spelling in (name, without_accents(name), name.replace(" and ", " & ")):
                    table["country"][spelling] = country.alpha_2.lower()
    return table


def canonical(column: str, value: str) -> str:
    """The name that the hasher gives a value of a column in which letter case does not count."""
    name = value.strip().lower()
    return synonyms().get(column, {}).get(name, name)


def without_accents(name: str) -> str:
    if name.isascii():
        return name
    letters = unicodedata.normalize("NFKD", name)
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
