"""XML as a stream of elements. A DTD may be there, but nothing outside the file is ever opened."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from typing import NamedTuple
from xml.parsers import expat

import numpy as np
import pyarrow as pa

from feeds.errors import BadInput
from feeds.inputs import Input
from feeds.table import Table

MAX_DEPTH = 50
MAX_TAG = 2**24  # bytes from one element to the next
MAX_EXPANSION = 5  # times its own size, that entities may make a file of over 8 MiB
PIECE = 2**16  # elements


class Element(NamedTuple):
    tag: str
    attributes: dict[str, str]  # as written: the DTD's defaults are left to the reader
    line: int


def is_xml(file: Input) -> bool:
    return bool(re.match(rb"(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*<\0?[?!\w]", file.head))


def root(file: Input) -> Element:
    return next(elements(file))


def elements(file: Input) -> Iterator[Element]:
    found: list[Element] = []
    depth = pending = 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        if (depth := depth + 1) > MAX_DEPTH:
            raise BadInput(f"{file.name}: nested deeper than the limit of {MAX_DEPTH}")
        found.append(Element(tag, attributes, parser.CurrentLineNumber))

    def end(_: str) -> None:
        nonlocal depth
        depth -= 1

    def outside(*_: object) -> int:
        raise BadInput(f"{file.name}: refers to an external entity, which is never fetched")

    parser = expat.ParserCreate()
    parser.specified_attributes = True
    parser.SetBillionLaughsAttackProtectionMaximumAmplification(MAX_EXPANSION)
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.ExternalEntityRefHandler = outside
    with file.text() as stream:
        text = stream.read(2**16).lstrip()
        while True:
            try:
                parser.Parse(text, not text)
            except expat.ExpatError as error:
                raise BadInput(f"{file.name}: cannot be read as XML: {error}") from error
            if (pending := 0 if found else pending + len(text)) > MAX_TAG:
                raise BadInput(f"{file.name}: no element in {MAX_TAG >> 20} MiB, the limit")
            yield from found
            found.clear()
            if not text:
                return
            text = stream.read(2**16)


def tables(
    file: Input, rows: Iterable[Element], names: Sequence[str], *, piece: int = PIECE
) -> Iterator[Table]:
    """Elements as rows, with a column for each of these attributes."""
    for some in batched(rows, piece, strict=False):
        columns = {n: pa.array([e.attributes.get(n) for e in some], pa.string()) for n in names}
        yield Table(file.name, pa.table(columns), lines=np.array([each.line for each in some]))


def table_of(file: Input, tag: str, names: Sequence[str]) -> Iterator[Table]:
    return tables(file, (each for each in elements(file) if each.tag == tag), names)
