"""The gateway."""

from pydantic import PositiveInt

from floorcast.settings.section import Section


class Serve(Section):
    max_impressions: PositiveInt = 1000
    max_field_bytes: PositiveInt = 16_384
