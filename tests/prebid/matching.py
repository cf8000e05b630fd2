"""Prebid's choice of rule, written out plainly."""

import itertools


def matching_rule(keys, values):
    spellings = itertools.product(*([value, "*"] for value in values))
    return next(key for key in sorted(spellings, key=lambda key: key.count("*")) if key in keys)


def floor_in(group, **values):
    """The floor that a group of a floors file gives these values of its fields."""
    rules = {tuple(key.split("|")): floor for key, floor in group["values"].items()}
    asked = [values.get(field, "*").lower() for field in group["schema"]["fields"]]
    return rules[matching_rule(rules, asked)]


def groups_of(file, *arms):
    return [group for group in file["modelGroups"] if group["modelVersion"].split("-")[1] in arms]


def as_the_server_sees(request, imp, java):
    """The values of an OpenRTB request that Prebid Server matches rules to."""
    ext, media = imp.get("ext", {}), [name for name in ("banner", "video") if name in imp]
    placement = imp.get("video", {}).get("placement", 1 if java else None)
    media = ["video-outstream" if each == "video" and placement != 1 else each for each in media]
    return {
        "adUnitCode": ext.get("gpid") or imp.get("tagid") or "*",
        "domain": request["site"]["domain"],
        "siteDomain": request["site"]["domain"],
        "mediaType": media[0] if len(media) == 1 else "*",
        "country": request["device"]["geo"]["country"],
    }
