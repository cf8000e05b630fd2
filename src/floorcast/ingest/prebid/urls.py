"""Keeps a URL's password, session id, query and fragment out of the columns that are made of it."""

import re

# A password may itself hold an `@`, so the host follows the last one.
_find_host = re.compile(r"\s*(?:[\w+.-]*:?//)?(?:[^/?#]*@)?([^/?#:;\s]*)").match
_remove_private_parts = re.compile(r"(?<=//)[^/?#]*@|[?#;].*", re.DOTALL).sub


def host_of(address: str) -> str:
    """From a URL or a domain name. Any `www.` stays, since Prebid.js matches rules with it."""
    found = _find_host(address)
    return found[1].lower() if found else ""


def scrubbed(value: str) -> str:
    """For a field of the page's own, which may be a URL. Other text may well hold a `#`."""
    is_url = "://" in value or value.startswith("//")
    return _remove_private_parts("", value) if is_url else value
