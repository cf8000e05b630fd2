"""The user's and the page's columns, from the OpenRTB data that Prebid gives bidders."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from floorcast.ingest.formats.json_lines import parse_object
from floorcast.ingest.prebid.ad_unit_column import ANY
from floorcast.ingest.prebid.event import ABSENT, BidderRequest, Part
from floorcast.openrtb.bid_request import Json, part, read_page, read_user, text
from floorcast.settings.integrations import OpenRtbSettings

USER_COLUMNS = ("country", "region", "os", "browser", "device", "bandwidth")
PAGE_COLUMNS = ("domain", "channel", "section", "trending", "publisher_id")
VISIT_COLUMNS = ("user_id", *USER_COLUMNS, "page_url", "referrer", *PAGE_COLUMNS)
CACHED = 20_000
HOST = re.compile(r"(?:\w+://)?([^/?#:]*)")
# How Prebid Server's Go version tells devices apart.
PHONE = re.compile(r"phone|android.*mobile|mobile.*android")
TABLET = re.compile(r"tablet|ipad|touch.*windows nt|windows nt.*touch|android")


class Seen(NamedTuple):
    """What floor rules can match of a visit."""

    host: str
    site_domain: str
    country: str
    device_type: str


class User(Part):
    id: Any = None
    geo: msgspec.Raw = ABSENT


class Ortb(Part):
    site: msgspec.Raw = ABSENT
    app: msgspec.Raw = ABSENT
    device: msgspec.Raw = ABSENT
    regs: msgspec.Raw = ABSENT
    user: User | None = None


class Consent(Part):
    gdpr_applies: Any = None


class VisitReader:
    def __init__(self, settings: OpenRtbSettings) -> None:
        self._settings = settings
        self._decode = msgspec.json.Decoder(Ortb | None).decode
        self._decode_consent = msgspec.json.Decoder(Consent | None).decode
        self._page = lru_cache(CACHED)(self._read_page)
        # A setting may look for a column outside the site, and then nothing else can be left out.
        self._whole = any(not each.startswith("site.") for each in settings.fields.values())

    def read(self, request: BidderRequest) -> tuple[tuple[str, ...], Seen]:
        """The values of VISIT_COLUMNS, and what rules see."""
        ortb = self._decode(request.ortb2) or Ortb()
        user = ortb.user or User()
        columns, limited, country, device_type = _read_device(
            bytes(ortb.device), bytes(ortb.regs), bytes(user.geo)
        )
        page, host, site_domain = self._page(
            bytes(ortb.site),
            bytes(ortb.app),
            bytes(request.referer_info),
            bytes(request.ortb2) if self._whole else b"null",
        )
        user_id = "" if limited else text(user.id)
        if user_id and request.gdpr_consent is not ABSENT:
            consent = self._decode_consent(request.gdpr_consent)
            user_id = "" if consent and consent.gdpr_applies else user_id
        return (user_id, *columns, *page), Seen(host, site_domain, country, device_type)

    def _read_page(
        self, site_json: bytes, app_json: bytes, referer_json: bytes, whole: bytes
    ) -> tuple[tuple[str, ...], str, str]:
        site, app, referer = _object(site_json), _object(app_json), _object(referer_json)
        # Before Prebid.js 7 the page was called `referer`.
        address = text(referer.get("page") or referer.get("referer"))
        site = site if app else {"page": address} | referer | site
        page = read_page(_object(whole) | {"site": site, "app": app}, self._settings)
        url, referrer = (each.partition("?")[0] for each in (page["url"], text(site.get("ref"))))
        found = HOST.match(text(referer.get("topmostLocation")) or address or url)
        host = found[1].lower() if found else ""
        site_domain = text((app or site).get("domain")).lower() or host.removeprefix("www.")
        columns = (url, referrer, *(page.get(name, "") for name in PAGE_COLUMNS))
        return columns, host, site_domain


@lru_cache(CACHED)
def _read_device(
    device_json: bytes, regs_json: bytes, geo_json: bytes
) -> tuple[tuple[str, ...], bool, str, str]:
    device = _object(device_json)
    user = read_user(
        {"device": device, "regs": _object(regs_json), "user": {"geo": _object(geo_json)}}
    )
    country = text(part(device, "geo").get("country")).lower() or ANY
    columns = tuple([user[name] for name in USER_COLUMNS])
    return columns, user["limit_tracking"], country, _device_type(text(device.get("ua"))[:512])


@lru_cache(CACHED)
def _device_type(user_agent: str) -> str:
    if not user_agent:
        return ANY
    agent = user_agent.lower()
    return "phone" if PHONE.search(agent) else "tablet" if TABLET.search(agent) else "desktop"


def _object(source: bytes) -> Json:
    return parse_object(source) or {}
