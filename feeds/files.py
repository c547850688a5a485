"""Reading a text file whatever it was saved with, and writing a file whole or not at all."""

import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

lazy import charset_normalizer
lazy from pydantic_core import from_json

from feeds.errors import BadInput

ENCODINGS = ("utf_8", "utf_16", "cp1252")


def read_text(path: Path, *, limit: int) -> str:
    """The text of a file, plain or gzipped, of at most `limit` bytes."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            content = file.read(limit + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise BadInput(f"{path}: {getattr(error, 'strerror', None) or error}") from error
    if len(content) > limit:
        raise BadInput(f"{path}: larger than the limit of {limit >> 20:,} MiB")
    return content.decode(encoding_of(content, str(path)))


def read_versioned(path: Path, kind: str, newest: int, *, mark: str) -> dict[str, Any]:
    """The JSON of a stored model. `mark` is a key that only its kind has."""
    try:
        data = from_json(read_text(path, limit=2**28))
    except ValueError as error:
        raise BadInput(f"{path}: not a crashcast {kind}, which is JSON: {error}") from error
    version = data.get("format_version") if isinstance(data, dict) else None
    if version is None or mark not in data:
        raise BadInput(f"{path}: not a crashcast {kind}, which has a format_version and a {mark}")
    if version not in range(1, newest + 1):
        raise BadInput(
            f"{path}: a {kind} of format {version}, but this crashcast reads up to {newest}"
        )
    return dict(data)


def encoding_of(content: bytes, source: str) -> str:
    # A table of figures is not prose, so no amount of "mess" rules an encoding out.
    matches = charset_normalizer.from_bytes(content, threshold=10, cp_isolation=list(ENCODINGS))
    possible = {*match.could_be_from_charset for match in matches}
    # By our order and not its ranking, as nearly any bytes are also Windows-1252.
    for name in filter(possible.__contains__, ENCODINGS):
        return name.replace("utf_8", "utf_8_sig")
    raise BadInput(f"{source}: not text in UTF-8, UTF-16 or Windows-1252")


@contextmanager
def replacing(path: Path, *, synced: bool = False) -> Iterator[Path]:
    """A scratch path that becomes `path` on success, so that a failure keeps the old file.

    If `synced`, it then outlasts a power cut, as does a folder that was made for it.
    """
    if path.exists() and not path.is_file():
        raise BadInput(f"{path}: cannot be written, as it is not a regular file")
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        yield scratch
        if synced:
            _sync(scratch)
        scratch.replace(path)
        if synced:
            _sync(path.parent, path.parent.parent)
    finally:
        scratch.unlink(missing_ok=True)


def _sync(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
