"""Ad Manager, OpenRTB and Prebid."""

from floorcast.settings.section import Section


class Gam(Section):
    pass


class OpenRtb(Section):
    pass


class Prebid(Section):
    pass
