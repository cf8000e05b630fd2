from floorcast.arrays import Floats
from floorcast.settings.policy import ExperimentSettings

class Arms:
    def __init__(self, experiment: ExperimentSettings) -> None: ...
    def floors_around(
        self, floor: float, lowest: float, highest: float, level: float, steps: Floats
    ) -> list[float]: ...
