"""The uplift test and the brake."""

from floorcast.settings.section import Section


class Uplift(Section):
    pass
