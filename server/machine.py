"""What a gateway takes from its machine: CPUs, a port and a folder for state."""

import fcntl
import hashlib
import itertools
import math
import os
import shutil
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from floorcast.errors import FloorcastError
from floorcast.server.log import log
from floorcast.settings import Settings

# The files that hold a CPU quota and its period, under cgroup v2 and v1.
QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))
ABANDONED_SECONDS = 7 * 86_400


def usable_cpus(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in QUOTA_FILES:
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((cgroup / n).read_text() for n in names).split())
            if quota > 0:
                return min(cpus, math.ceil(quota / period))
    return cpus


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def listen(host: str, port: int) -> socket.socket:
    """A listening socket that shares its port with nothing."""
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        family, _, _, _, address = min(found)  # IPv4 first
        return socket.create_server(address, family=family, dualstack_ipv6=address[0] == "::")
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise FloorcastError(f"cannot listen on {join_address(host, port)}: {cause}") from None


@contextmanager
def reserved_port(host: str, port: int) -> Iterator[tuple[str, int]]:
    """Hold a port that workers can share, and that another gateway finds in use.

    SO_REUSEPORT would let a second gateway take half of the connections, so the port is first
    taken without it. The socket that then holds it does not listen, and so is given no callers.
    """
    with listen(host, port) as sole, socket.socket(sole.family) as holder:
        for each in (sole, holder):
            each.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(sole.getsockname())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)
        sole.close()
        yield holder.getsockname()[:2]


@contextmanager
def state_folder(models: Path, settings: Settings) -> Iterator[Path]:
    """A folder that no running gateway has, and that the same command gets after a restart."""
    digest = hashlib.sha256(os.fsencode(models.absolute())).hexdigest()[:12]
    name = f"gateway-{digest}-{settings.serve.port}"
    chosen = settings.adaptation.state_dir
    with ExitStack() as stack:
        try:
            home = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
            folder = _claim(chosen or Path(home, "floorcast"), name, stack)
        except (OSError, RuntimeError) as error:
            # A read-only home or a full disk must not stop floors. Reports make this folder anew.
            folder = Path(os.environ.get("TMPDIR", "/tmp"), f"floorcast-{uuid.uuid4().hex}")
            with suppress(OSError):
                folder.mkdir(0o700)
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            advice = "to keep drift corrections over a restart, set a writable adaptation.state_dir"
            log("state_is_temporary", "warning", cause=str(error), advice=advice)
        yield folder


def _claim(parent: Path, name: str, held: ExitStack) -> Path:
    for other in parent.glob("gateway-*-*-*"):
        with suppress(OSError), ExitStack() as briefly:
            if time.time() - other.stat().st_mtime > ABANDONED_SECONDS and _lock(other, briefly):
                shutil.rmtree(other)
    folders = (parent / f"{name}-{number}" for number in itertools.count())
    folder = next(folder for folder in folders if _lock(folder, held))
    held.callback(_mark_used, folder)
    _mark_used(folder)
    return folder


def _mark_used(folder: Path) -> None:
    with suppress(OSError):
        os.utime(folder)


def _lock(folder: Path, held: ExitStack) -> bool:
    folder.mkdir(0o700, parents=True, exist_ok=True)
    try:
        fcntl.flock(
            held.enter_context((folder / "owner.lock").open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB
        )
    except BlockingIOError:
        return False
    return True
