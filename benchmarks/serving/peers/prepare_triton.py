"""Sets up the Triton of nvidia-pytriton with a model that does nothing. Runs in its own venv.

Arguments: FOLDER LOG PORT SPARE_PORT. The model is in the Python backend itself, which spares it
the hop through PyTriton's proxy.
"""

import json
import os
import shutil
import sys
import sysconfig
from pathlib import Path

import numpy as np
from tritonclient.grpc import service_pb2

FIELDS = 11
CONFIG = f"""
backend: "python"
max_batch_size: 4096
input {{ name: "features" data_type: TYPE_FP32 dims: {FIELDS} }}
output {{ name: "floor" data_type: TYPE_FP32 dims: 1 }}
instance_group {{ count: 1 kind: KIND_CPU }}
"""
MODEL = """
import numpy as np
import triton_python_backend_utils as backend

FLOOR = np.zeros((1, 1), np.float32)

class TritonPythonModel:
    def execute(self, requests):
        return [backend.InferenceResponse([backend.Tensor("floor", FLOOR)]) for _ in requests]
"""


def main(folder: Path, port: int) -> None:
    packages = Path(sysconfig.get_path("purelib"))
    triton = packages / "pytriton/tritonserver"
    for part in ("backends/python", f"python_backend_stubs/{sysconfig.get_python_version()}"):
        shutil.copytree(triton / part, folder / "backends/python", dirs_exist_ok=True)
    for name, batching in {"plain": "", "batched": "dynamic_batching {}"}.items():
        model = folder / "models" / name
        (model / "1").mkdir(parents=True)
        (model / "config.pbtxt").write_text(CONFIG + batching)
        (model / "1/model.py").write_text(MODEL)
        for count in (1, 100):
            request = service_pb2.ModelInferRequest(model_name=name)
            request.inputs.add(name="features", datatype="FP32", shape=[count, FIELDS])
            request.raw_input_contents.append(np.ones((count, FIELDS), np.float32).tobytes())
            (folder / f"{name}-{count}.request").write_bytes(request.SerializeToString())
    command = [
        str(triton / "bin/tritonserver"),
        f"--model-repository={folder / 'models'}",
        f"--backend-directory={folder / 'backends'}",
        "--grpc-address=127.0.0.1",
        f"--grpc-port={port}",
        "--allow-http=false",
        "--allow-metrics=false",
    ]
    libraries = [str(packages / "nvidia_pytriton.libs"), sysconfig.get_config_var("LIBDIR")]
    environment = {
        "LD_LIBRARY_PATH": os.pathsep.join(libraries),
        "PYTHONHOME": sys.base_prefix,
        "PYTHONPATH": str(packages),
    }
    (folder / "launch.json").write_text(
        json.dumps({"command": command, "environment": environment})
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[3]))
