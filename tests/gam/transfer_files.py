"""Ad Manager Data Transfer files, made from Google's description of them."""

import gzip

from floorcast.settings import Settings

GAM = {
    "time_zone": "America/New_York",
    "house_orders": [99],
    "header_orders": [77],
    "floor_key": "fc_floor",
    "arm_key": "fc_arm",
    "channel_key": "channel",
    "section_key": "section",
    "ad_units": {"21700001": "/1234/news/top"},
}
ROW = {
    "Time": "2026-01-05-09:30:00",
    "UserId": "CAESEu7",
    "AdUnitId": "21700001",
    "CustomTargeting": "fc_floor=0.50",
    "RefererURL": "https://www.news.example/a/1?utm=x",
    "DeviceCategory": "Smartphone",
    "OS": "Apple iOS",
    "Browser": "Safari (iPhone/iPod) 17.Any",
    "BandWidth": "4G",
    "Country": "United States",
    "Region": "New Jersey",
    "RequestedAdUnitSizes": "300x250|300x600|320x50",
}


def gam_settings(**changes):
    return Settings(gam=GAM | changes)


def write_transfer(folder, kind, rows, delimiter="^"):
    rows = [ROW | row for row in rows]
    names = list({name: None for row in [ROW, *rows] for name in row})
    lines = [names, *([str(row.get(name, "")) for name in names] for row in rows)]
    path = folder / f"{kind}_1234_20260105_09.gz"
    path.write_bytes(gzip.compress("".join(delimiter.join(line) + "\n" for line in lines).encode()))
    return path
