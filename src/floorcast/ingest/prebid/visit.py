"""The user's and the page's columns, from the OpenRTB data that Prebid gives bidders."""

import re
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from floorcast.ingest.prebid.ad_unit_column import ANY
from floorcast.ingest.prebid.event import ABSENT, BidderRequest, Part
from floorcast.ingest.prebid.memo import Memo
from floorcast.openrtb.bid_request import Json, part, read_page, read_user, text
from floorcast.openrtb.spellings import scrubbed_if_url, whole_host
from floorcast.openrtb.user_agents import LONGEST_USER_AGENT
from floorcast.settings.integrations import OpenRtbSettings

USER_COLUMNS = ("country", "region", "os", "browser", "device", "bandwidth")
SITE_COLUMNS = ("domain", "channel", "section", "trending", "publisher_id")
VISIT_COLUMNS = ("user_id", *USER_COLUMNS, "page_url", "referrer", *SITE_COLUMNS)
# How Prebid Server's Go version tells devices apart.
PHONE = re.compile(r"phone|android.*mobile|mobile.*android")
TABLET = re.compile(r"tablet|ipad|touch.*windows nt|windows nt.*touch|android")


class RuleValues(NamedTuple):
    """What floor rules can match of a visit. All but `host` are as Prebid Server has them."""

    host: str
    site_domain: str
    country: str
    device_type: str


class Site(Part):
    """What the columns need of an `ortb2.site`, or of the `refererInfo` that stands in for it."""

    page: str | None = None
    ref: str | None = None
    domain: Any = None
    cat: Raw = ABSENT
    sectioncat: Raw = ABSENT
    publisher: Raw = ABSENT
    # Only `refererInfo` has these. Before Prebid.js 7, `page` was called `referer`.
    referer: str | None = None
    topmost_location: str | None = None


class User(Part):
    id: Any = None
    geo: Raw = ABSENT


class Ortb(Part):
    site: Site | None = None
    app: Json | None = None
    device: Raw = ABSENT
    regs: Raw = ABSENT
    user: User | None = None


class Consent(Part):
    gdpr_applies: Any = None


NO_SITE, NO_USER = Site(), User()
_encode = msgspec.json.Encoder().encode
_decode_ortb, _decode_site, _decode_consent = (
    msgspec.json.Decoder(kind | None).decode for kind in (Ortb, Site, Consent)
)


class VisitReader:
    def __init__(self, settings: OpenRtbSettings) -> None:
        self._settings = settings
        self._devices, self._sites = Memo(_read_device), Memo(self._read_site)

    def read(self, request: BidderRequest) -> tuple[tuple[str | None, ...], tuple[str, ...]]:
        """The values of VISIT_COLUMNS, and those of RuleValues."""
        ortb = _decode_ortb(request.ortb2) or Ortb()
        user, site = ortb.user or NO_USER, ortb.site or NO_SITE
        device_columns, limited, device_values = self._devices[
            _encode((ortb.device, ortb.regs, user.geo))
        ]
        user_id = None if limited or user.id is None else text(user.id)
        if user_id and (consent := _decode_consent(request.gdpr_consent)) and consent.gdpr_applies:
            user_id = None

        referer = _decode_site(request.referer_info) or NO_SITE
        address = referer.page or referer.referer or ""
        # An app has no page of its own.
        stand_in = NO_SITE if ortb.app else referer
        url = site.page or stand_in.page or stand_in.referer or ""
        top = referer.topmost_location or address or url
        # With their paths cut off, a site's pages read alike.
        origins = top.split("/", 3)[:3], url.split("/", 3)[:3]
        named = site.domain or stand_in.domain, site.cat, site.sectioncat, site.publisher
        # A setting may look for a column anywhere in the request, and then all of it counts.
        whole = request.ortb2 if self._settings.fields else None
        site_columns, site_values = self._sites[_encode((origins, named, ortb.app, whole))]
        # The URLs are scrubbed as the log is written. A query would only weigh until then.
        url, referrer = url.partition("?")[0], site.ref or stand_in.ref
        columns = user_id, *device_columns, url, referrer and referrer.partition("?")[0]
        return columns + site_columns, site_values + device_values

    def _read_site(self, parts: bytes) -> tuple[tuple[str, ...], tuple[str, str]]:
        """SITE_COLUMNS, and the first two RuleValues."""
        origins, named, app, whole = msgspec.json.decode(parts)
        host, page_host = (whole_host("/".join(origin)) for origin in origins)
        request = (whole or {}) | {"app": (app := app or {})}
        site = dict(zip(("domain", "cat", "sectioncat", "publisher"), named, strict=True))
        request["site"] = part(request, "site") | {k: v for k, v in site.items() if v is not None}
        page = read_page(request, self._settings)
        site_domain = whole_host(text((app or site).get("domain")))
        if not app.get("bundle"):
            page["domain"] = (site_domain or page_host).removeprefix("www.")
        columns = tuple([scrubbed_if_url(page.get(name, "")) for name in SITE_COLUMNS])
        return columns, (host, site_domain or host.removeprefix("www."))


def _read_device(parts: bytes) -> tuple[tuple[str, ...], bool, tuple[str, str]]:
    """USER_COLUMNS, whether tracking is limited, and the last two RuleValues."""
    device, regs, geo = msgspec.json.decode(parts)
    request = {"device": device, "regs": regs, "user": {"geo": geo}}
    user, device = read_user(request), part(request, "device")
    country = text(part(device, "geo").get("country")).lower() or ANY
    agent = text(device.get("ua"))[:LONGEST_USER_AGENT].lower()
    kind = "phone" if PHONE.search(agent) else "tablet" if TABLET.search(agent) else "desktop"
    columns = tuple([user[name] for name in USER_COLUMNS])
    return columns, user["limit_tracking"], (country, kind if agent else ANY)
