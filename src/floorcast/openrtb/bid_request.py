"""Reads an OpenRTB 2.5 or 2.6 bid request's fields, which are often absent or of another type."""

from typing import Any

from floorcast.features.synonyms import OTHER_NAMES, canonical
from floorcast.openrtb.gpp import forbids_tracking
from floorcast.openrtb.spellings import host, largest_size, region_code
from floorcast.openrtb.user_agents import read_user_agent
from floorcast.settings.integrations import OpenRtbSettings

Json = dict[str, Any]

EMPTY: Json = {}
DEVICES = {
    "2": "desktop", "3": "tv", "4": "mobile", "5": "tablet",
    "6": "connected device", "7": "tv", "8": "dooh",
}  # fmt: skip
CONNECTIONS = {
    "1": "ethernet", "2": "wifi", "3": "cellular", "4": "2g", "5": "3g", "6": "4g", "7": "5g",
}  # fmt: skip
POSITIONS = {
    "1": "above", "2": "locked", "3": "below", "4": "header",
    "5": "footer", "6": "sidebar", "7": "fullscreen", "8": "partial screen",
    "9": "top left", "10": "top right", "11": "frame", "12": "double box",
    "13": "double box with background", "14": "bottom left", "15": "bottom right",
    "16": "l-shape", "17": "reversed l-shape",
}  # fmt: skip
# An impression that offers several is priced as the first of these.
MEDIA_TYPES = ("banner", "video", "audio", "native")
# The EEA, with the parts of it that have country codes of their own, and the UK.
GDPR_COUNTRIES = frozenset((
    "at", "be", "bg", "hr", "cy", "cz", "dk", "ee", "fi", "fr", "de", "gr", "el", "hu", "ie", "it",
    "lv", "lt", "lu", "mt", "nl", "pl", "pt", "ro", "sk", "si", "es", "se", "is", "li", "no",
    "ax", "gf", "gp", "mq", "re", "yt", "mf", "eu", "gb", "gi",
))  # fmt: skip
UNSTATED = (None, "")
NOT_SET = (*UNSTATED, 0, "0", "false", "False")


def part(parent: Json, key: str) -> Json:
    value = parent.get(key)
    return value if type(value) is dict else EMPTY


def parts(parent: Json, key: str) -> list[Json]:
    values = parent.get(key)
    return [value for value in values if type(value) is dict] if type(values) is list else []


def text(value: object) -> str:
    """A string or a number as text, or a list's first item. Anything else is empty."""
    if value is None:
        return ""
    if type(value) is list and value:
        value = value[0]
    if type(value) is str:
        return value
    # Some writers of JSON give every number a fraction, as in "at": 2.0.
    return str(value).lower().removesuffix(".0") if isinstance(value, int | float) else ""


def read_user(request: Json) -> Json:
    """The fields of a `User` message. It has no id if a privacy rule applies."""
    device, user = part(request, "device"), part(request, "user")
    geo, home = part(device, "geo"), part(user, "geo")
    geo = geo if geo.get("country") else home or geo
    country = canonical("country", text(geo.get("country")))
    agent, hints = read_user_agent(text(device.get("ua"))), part(device, "sua")
    kind = text(device.get("devicetype"))
    guess = agent.device or ("mobile" if hints.get("mobile") not in NOT_SET else "")
    if kind == "1" and guess != "tablet":
        guess = "mobile"
    limited = _limits_tracking(request, device, home, country)
    return {
        "id": "" if limited else text(user.get("id")),
        "country": country,
        "region": region_code(country, text(geo["region"])) if "region" in geo else "",
        "os": text(device.get("os")) or _hinted_os(hints) or agent.os,
        "browser": _hinted_browser(hints) or agent.browser,
        "device": DEVICES.get(kind) or ("dooh" if part(request, "dooh") else guess),
        "bandwidth": CONNECTIONS.get(text(device.get("connectiontype")), ""),
        "limit_tracking": limited,
    }


def _hinted_os(hints: Json) -> str:
    name = canonical("os", text(part(hints, "platform").get("brand"))) if hints else ""
    return name if name in OTHER_NAMES["os"] else ""


def _hinted_browser(hints: Json) -> str:
    if not hints:
        return ""
    # The list also has the engine, which says little, and made-up brands.
    brands = (text(browser.get("brand")) for browser in parts(hints, "browsers"))
    names = {canonical("browser", brand) for brand in brands if brand != "Chromium"}
    known = names & OTHER_NAMES["browser"].keys()
    return known.pop() if len(known) == 1 else ""


def _limits_tracking(request: Json, device: Json, home: Json, country: str) -> bool:
    regs = part(request, "regs")
    ext = part(regs, "ext")
    gdpr = regs.get("gdpr"), ext.get("gdpr")
    flags = regs.get("coppa"), regs.get("gpc"), ext.get("gpc"), device.get("lmt"), device.get("dnt")
    for flag in (*gdpr, *flags):
        if flag not in NOT_SET:
            return True
    outside_gdpr = gdpr[0] not in UNSTATED or gdpr[1] not in UNSTATED
    if regs:
        if text(regs.get("us_privacy") or ext.get("us_privacy"))[2:3] in ("Y", "y"):
            return True
        gpp, sections = regs.get("gpp") or ext.get("gpp"), regs.get("gpp_sid") or ext.get("gpp_sid")
        if (gpp or sections) and _gpp_limits(gpp, sections, outside_gdpr):
            return True
    if outside_gdpr:
        return False
    home_country = canonical("country", text(home.get("country"))) if home else ""
    return country in GDPR_COUNTRIES or home_country in GDPR_COUNTRIES


def _gpp_limits(gpp: object, sections: object, outside_gdpr: bool) -> bool:
    """`gpp_sid` should be a list of numbers, but also comes as `7` or `"7,8"`."""
    listed = sections if type(sections) is list else text(sections).split(",")
    try:
        in_force = [int(text(each)) for each in listed if each != ""]
    except ValueError:
        return True
    return forbids_tracking(text(gpp) or ("?" if gpp else ""), in_force, outside_gdpr)


def read_page(request: Json, settings: OpenRtbSettings) -> Json:
    """The fields of a `Page` message."""
    site, app = part(request, "site"), part(request, "app")
    place = site or app or part(request, "dooh")
    url = text(site.get("page"))
    page = {
        "url": url,
        "domain": text(app.get("bundle")) or host(text(place.get("domain")) or url),
        "channel": text(place.get("cat")),
        "section": text(place.get("sectioncat")),
        "publisher_id": text(part(place, "publisher").get("id")),
    }
    for name, path in settings.fields.items():
        *steps, last = path.split(".")
        parent = request
        for step in steps:
            parent = part(parent, step)
        page[name] = text(parent.get(last))
    return page


def read_placement(imp: Json) -> Json:
    """The fields of a `Placement` message."""
    ext = part(imp, "ext")
    name = (
        text(ext.get("gpid"))
        or text(imp.get("tagid"))
        or text(part(ext, "data").get("pbadslot"))
        or text(part(part(ext, "prebid"), "storedrequest").get("id"))
    )
    for media_type in MEDIA_TYPES:
        if type(medium := imp.get(media_type)) is dict:
            sizes = [(pixels(medium.get("w")), pixels(medium.get("h")))]
            if "format" in medium:
                sizes += [(pixels(s.get("w")), pixels(s.get("h"))) for s in parts(medium, "format")]
            size, position = largest_size(sizes), POSITIONS.get(text(medium.get("pos")), "")
            return {"id": name, "media_type": media_type, "size": size, "position": position}
    return {"id": name}


def pixels(value: object) -> int:
    if type(value) is int:
        return max(value, 0)
    digits = text(value).removesuffix(".0")
    return int(digits) if digits.isdecimal() and len(digits) < 10 else 0
