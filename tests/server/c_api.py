"""Runs a SavedModel through TensorFlow's C API, the loader that TF Serving uses.

As a program, so that TensorFlow's Python side is never imported: FOLDER IDS.npy CURVES.npy IN OUT.
"""

import ctypes
import importlib.util
import sys
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np

LIBRARY = Path(importlib.util.find_spec("tensorflow").origin).with_name("libtensorflow_cc.so.2")
TF_INT32 = 3


class Port(ctypes.Structure):
    _fields_ = [("operation", c_void_p), ("index", c_int)]


def run(folder, ids, input_name, output_name):
    library = ctypes.CDLL(LIBRARY)

    def call(name, *arguments, returns=c_void_p):
        function = getattr(library, f"TF_{name}")
        function.restype = returns
        result = function(*arguments)
        return c_void_p(result) if returns is c_void_p else result

    status, graph = call("NewStatus"), call("NewGraph")

    def check():
        assert not call("GetCode", status, returns=c_int), call("Message", status, returns=c_char_p)

    def port(name):
        operation, index = name.split(":")
        return Port(call("GraphOperationByName", graph, operation.encode()), int(index))

    options, tags = call("NewSessionOptions"), (c_char_p * 1)(b"serve")
    session = call(
        "LoadSessionFromSavedModel", options, None, folder.encode(), tags, 1, graph, None, status
    )
    check()
    tensor = call("AllocateTensor", TF_INT32, (c_int64 * 2)(*ids.shape), 2, c_size_t(ids.nbytes))
    ctypes.memmove(call("TensorData", tensor), ids.tobytes(), ids.nbytes)
    output = c_void_p()
    feed, fetch = (
        (byref(port(input_name)), byref(tensor), 1),
        (byref(port(output_name)), byref(output), 1),
    )
    call("SessionRun", session, None, *feed, *fetch, None, 0, None, status)
    check()
    shape = [call("Dim", output, axis, returns=c_int64) for axis in range(3)]
    return np.ctypeslib.as_array(call("TensorData", output, returns=POINTER(ctypes.c_float)), shape)


if __name__ == "__main__":
    folder, ids, curves, *names = sys.argv[1:]
    np.save(curves, run(folder, np.load(ids), *names))
    assert "tensorflow" not in sys.modules
