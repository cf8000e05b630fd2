"""A block of whole lines that another process can read, without loading polars."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# No real row comes near this, and the limit keeps a file with no line ends out of memory.
LONGEST_LINE = 16 * 2**20
# Large enough to make few system calls, and small enough to stay in the processor's cache.
BUFFER_BYTES = 2**18


class Block(NamedTuple):
    path: Path
    # The bytes themselves, or their positions in a file that can be read from anywhere.
    content: bytes | range

    def lines(self) -> Iterator[bytes]:
        if isinstance(self.content, bytes):
            yield from io.BytesIO(self.content)
            return
        with self.path.open("rb", BUFFER_BYTES) as file:
            file.seek(self.content.start)
            left = len(self.content)
            while line := file.readline(left):
                left -= len(line)
                yield line
