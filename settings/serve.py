"""The gateway."""

from floorcast.settings.section import Section


class Serve(Section):
    pass
