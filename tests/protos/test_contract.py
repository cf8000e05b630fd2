import shutil
import subprocess

import pytest

from floorcast.auction import Auction
from floorcast.protos import floors_pb2
from tests.protos.stubs import PROTOS, generate


def test_stubs_match_the_protos():
    committed = {path.name: path.read_text() for path in PROTOS.glob("*_pb2*")}
    assert committed == generate(), "run `make protos`"


@pytest.mark.skipif(not shutil.which("buf"), reason="needs buf")
def test_buf_lint_is_clean():
    done = subprocess.run(["buf", "lint"], cwd=PROTOS, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(("kind", "extra"), [("Request", set()), ("Response", {"error"})])
def test_stream_messages_are_the_unary_ones_on_the_wire(kind, extra):
    def shape(name):
        fields = floors_pb2.DESCRIPTOR.message_types_by_name[name].fields
        return {
            field.name: (field.number, field.type, field.message_type, field.has_presence)
            for field in fields
            if field.name not in extra
        }

    assert shape(f"StreamFloors{kind}") == shape(f"GetFloors{kind}")


@pytest.mark.parametrize("auction", Auction)
def test_auction_numbers(auction):
    assert floors_pb2.Auction.Name(auction.wire_number) == f"AUCTION_{auction.name}_PRICE"
