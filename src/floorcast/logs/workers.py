"""Decodes blocks of lines on several cores. As a program, this module is one such worker.

A worker takes a block from its input and writes what it made of it, until its input ends. So it
stops whenever its parent does, even if that is killed. The pools of `multiprocessing` do not, and
they run the parent's main module again.
"""

import gc
import os
import pickle
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from floorcast.errors import FloorcastError
from floorcast.logs.blocks import Block

# Beyond this many, the process that sorts and writes the rows cannot keep up with them.
MOST_WORKERS = 4
# On less than this, two workers save less time than they take to start.
BYTES_FOR_WORKERS = 64 * 2**20
# Lines of JSON repeat so much that gzip makes them at least this many times smaller.
GZIP_RATIO = 10


def workers_for(files: list[Path]) -> int:
    size = sum(path.stat().st_size * (GZIP_RATIO if path.suffix == ".gz" else 1) for path in files)
    cores = os.process_cpu_count() or 1
    return min(cores, MOST_WORKERS) if cores > 1 and size > BYTES_FOR_WORKERS else 0


@contextmanager
def decoded[Result](
    blocks: Iterable[Block],
    make_decoder: Callable[[], Callable[[Iterable[bytes]], Result]],
    workers: int,
) -> Iterator[Iterator[tuple[Path, Result]]]:
    """Each block's file and result, in order. `make_decoder` is pickled for each worker."""
    if not workers:
        decode = make_decoder()
        yield ((block.path, decode(block.lines())) for block in blocks)
        return
    with ExitStack() as stack:
        yield _in_turn(blocks, [_Worker(make_decoder, stack) for _ in range(workers)])


def _in_turn(blocks: Iterable[Block], idle: list[_Worker]) -> Iterator[tuple[Path, Any]]:
    busy = deque[_Worker]()
    for block in blocks:
        done = [] if idle else [busy[0].receive()]
        busy.append(idle.pop() if idle else busy.popleft())
        busy[-1].send(block)
        yield from done
    yield from (worker.receive() for worker in busy)


class _Worker:
    def __init__(self, make_decoder: object, stack: ExitStack) -> None:
        command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
        # numpy's threads would spin for a while on the cores that the workers need.
        env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        # In a process group of its own, it leaves Ctrl-C to its parent.
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=env, process_group=0)
        stack.callback(self._stop)
        self.send(make_decoder)

    def send(self, message: object) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):  # `receive` reports a worker that has gone.
            pickle.dump(message, self._process.stdin)
            self._process.stdin.flush()

    def receive(self) -> tuple[Path, Any]:
        assert self._process.stdout
        try:
            path, result = pickle.load(self._process.stdout)
        except EOFError, pickle.UnpicklingError:
            status = self._process.wait()
            raise FloorcastError(f"a process that read lines ended with status {status}") from None
        if isinstance(result, OSError):
            raise result
        return path, result

    def _stop(self) -> None:
        with suppress(BrokenPipeError), self._process:
            self._process.kill()


def _work() -> None:
    gc.set_threshold(200_000)  # Decoding makes many small objects, and hardly any cycles.
    # Each of these errors means that the parent has gone.
    with suppress(EOFError, pickle.UnpicklingError, BrokenPipeError), os.fdopen(1, "wb") as results:
        decode = pickle.load(sys.stdin.buffer)()
        while block := pickle.load(sys.stdin.buffer):
            try:
                result = decode(block.lines())
            except OSError as error:
                result = error
            pickle.dump((block.path, result), results)
            results.flush()


if __name__ == "__main__":
    _work()
