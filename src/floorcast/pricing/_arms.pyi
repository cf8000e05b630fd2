from floorcast.settings.policy import ExperimentSettings

class Arms:
    def __init__(self, experiment: ExperimentSettings) -> None: ...
    def explored_floor(
        self, step: int, floor: float, lowest: float, highest: float, least_margin: float
    ) -> float: ...
