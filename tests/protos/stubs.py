"""Generates the Python stubs. `make protos` runs this file, and a test checks for drift."""

import subprocess
import sys
import tempfile
from pathlib import Path

PROTOS = Path(__file__).parents[2] / "protos"


def generate():
    """The text of each stub by file name, importing as floorcast.protos."""
    with tempfile.TemporaryDirectory() as out:
        # In a process of its own: beside TensorFlow's copy of protobuf, the compiler crashes.
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{PROTOS}"]
        outputs = [f"--{kind}_out={out}" for kind in ("python", "pyi", "grpc_python")]
        subprocess.run([*protoc, *outputs, "floorcast/v1/floors.proto"], check=True)
        return {
            path.name: path.read_text()
            .replace("from floorcast.v1 import", "from floorcast.protos import")
            .replace("floorcast.v1.floors_pb2", "floorcast.protos.floors_pb2")
            for path in Path(out).rglob("*.py*")
        }


if __name__ == "__main__":
    for name, text in generate().items():
        (Path(sys.argv[1]) / name).write_text(text)
