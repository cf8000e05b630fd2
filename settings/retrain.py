"""Scheduled retraining and pruning."""

from floorcast.settings.section import Section


class Retrain(Section):
    pass
