"""Reads a file that holds one JSON array, a piece at a time, as if it were JSON Lines."""

import codecs
import json
import re
from collections.abc import Iterator
from pathlib import Path

from floorcast.errors import FloorcastError
from floorcast.logs.blocks import LONGEST_LINE
from floorcast.logs.files import BLOCK_BYTES, opened

AFTER_ITEM = re.compile(r"\s*([,\]])\s*")


def array_blocks(path: Path) -> Iterator[tuple[int, int, bytes]]:
    """As `read_blocks`, with a line for each item."""
    row = 1
    for items in _items(path):
        lines = (item.replace("\n", " ").replace("\r", " ") + "\n" for item in items)
        yield row, len(items), "".join(lines).encode()
        row += len(items)


def _items(path: Path) -> Iterator[list[str]]:
    decode = codecs.getincrementaldecoder("utf-8-sig")("replace").decode
    text, rows, is_open, is_closed = "", 0, False, False
    with opened(path) as stream:
        while len(text) < LONGEST_LINE and (block := stream.read(BLOCK_BYTES)):
            text = (text + decode(block)).lstrip()
            if text and not is_open:
                text, is_open = text[1:].lstrip(), True
            if not is_closed:
                items, text, is_closed = _whole_items(text)
                rows += len(items)
                yield from [items] if items else []
    if text.strip() or not is_closed:
        raise FloorcastError(f"{path}, row {rows + 1}: the JSON array is damaged or cut off here")


def _whole_items(text: str) -> tuple[list[str], str, bool]:
    """The items that `text` starts with, what is left of it, and whether the array has ended."""
    if text.startswith("]"):
        return [], text[1:], True
    items: list[str] = []
    decoder, at = json.JSONDecoder(), 0
    while True:
        try:
            _, end = decoder.raw_decode(text, at)
        except ValueError, RecursionError:
            return items, text[at:], False
        if not (mark := AFTER_ITEM.match(text, end)):
            return items, text[at:], False
        items.append(text[at:end])
        at = mark.end()
        if mark[1] == "]":
            return items, text[at:], True
