from floorcast.arrays import Floats
from floorcast.pricing._predictions import Predictions

def curve_terms(predictions: Predictions, floors: Floats) -> Floats: ...
