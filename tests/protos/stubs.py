"""Generates the Python stubs. `make protos` runs this file, and a test checks for drift."""

import sys
import tempfile
from importlib.resources import files
from pathlib import Path

from grpc_tools import protoc

PROTOS = Path(__file__).parents[2] / "protos"


def generate():
    """The text of each stub by file name, importing as floorcast.protos."""
    with tempfile.TemporaryDirectory() as out:
        includes = [f"-I{PROTOS}", f"-I{files('grpc_tools') / '_proto'}"]
        outputs = [f"--{kind}_out={out}" for kind in ("python", "pyi", "grpc_python")]
        assert protoc.main(["protoc", *includes, *outputs, "floorcast/v1/floors.proto"]) == 0
        return {
            path.name: path.read_text()
            .replace("from floorcast.v1 import", "from floorcast.protos import")
            .replace("floorcast.v1.floors_pb2", "floorcast.protos.floors_pb2")
            for path in Path(out).rglob("*.py*")
        }


if __name__ == "__main__":
    for name, text in generate().items():
        (Path(sys.argv[1]) / name).write_text(text)
