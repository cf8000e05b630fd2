import json

import pytest

from floorcast.errors import FloorcastError
from floorcast.training.distributed.cluster import place_in

CLUSTER = {"worker": ["127.0.0.1:2222", "127.0.0.1:2223"]}


def test_tf_config_is_checked():
    with_chief = {"cluster": CLUSTER | {"chief": ["a:1"]}, "task": {"type": "worker", "index": 0}}
    assert place_in(json.dumps(with_chief)) == (1, 3) and place_in("{}") == (0, 1)
    beyond = {"cluster": CLUSTER, "task": {"type": "worker", "index": 2}}
    for text in ("nonsense", "[]", json.dumps({"cluster": CLUSTER}), json.dumps(beyond)):
        with pytest.raises(FloorcastError, match="TF_CONFIG must"):
            place_in(text)
