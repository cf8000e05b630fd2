"""Training and hyperparameters."""

from floorcast.settings.section import Section


class Train(Section):
    pass
