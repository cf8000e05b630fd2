"""TensorFlow's workers listen on every interface, so tests give them a network with only one."""

import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

# Raises the loopback interface with SIOCSIFFLAGS, and then keeps the namespace alive.
HOLD = """
import fcntl, socket, struct
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))
print("up", flush=True)
input()
"""


@contextmanager
def loopback_only():
    """Yield the prefix that runs a command in one new, private network."""
    if not (shutil.which("unshare") and shutil.which("nsenter")):
        pytest.skip("needs unshare and nsenter")
    command = ["unshare", "--map-root-user", "--net", sys.executable, "-c", HOLD]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if holder.stdout.readline() != b"up\n":
            pytest.skip("this machine allows no network namespaces")
        try:
            yield ["nsenter", f"--target={holder.pid}", "--user", "--net", "--preserve-credentials"]
        finally:
            holder.kill()
