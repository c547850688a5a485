"""What a user hands over: a file, a member of a zip, a sheet of a workbook, or a download."""

import csv
import io
import zipfile
import zlib
from collections.abc import Buffer, Callable, Iterator
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Self, cast

from isal import igzip, isal_zlib
lazy import python_calamine

from feeds.errors import BadInput
from feeds.files import encoding_of

HEAD_LINES = 50  # in which a table must begin
HEAD_BYTES = 4 * 2**20  # from which the encoding is told
MAX_MEMBERS = 1_000_000
# Packed data may unpack to this many times its size, past what any small file might.
MAX_RATIO, ANY_FILE = 200, 64 * 2**20
MAX_WORKBOOK = 2**30  # bytes unpacked, as a sheet is held whole

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_DAMAGE = (
    OSError,
    EOFError,
    zlib.error,
    isal_zlib.error,
    zipfile.BadZipFile,
    NotImplementedError,
    RuntimeError,
)


class Input:
    def __init__(
        self, name: str, opener: Callable[[], IO[bytes]], size: int, path: Path | None = None
    ) -> None:
        self.name = name
        self.path = path  # only of a whole file or folder
        self.size = size  # as stored
        self.progress = 0.0  # the share read by the newest opening
        self._opener = opener

    @classmethod
    def file(cls, path: Path) -> Self:
        with _damage(str(path)):
            return cls(str(path), lambda: path.open("rb"), path.stat().st_size, path)

    @classmethod
    def held(cls, name: str, content: bytes) -> Self:
        return cls(name, partial(io.BytesIO, content), len(content))

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Unpacked, if it is gzipped."""
        with _damage(self.name), self._opener() as stored:
            packed = stored.read(2) == b"\x1f\x8b"
            stored.seek(0)
            inner = igzip.IGzipFile(fileobj=stored) if packed else stored
            yield io.BufferedReader(_Metered(self, cast(IO[bytes], inner), stored), 2**20)

    @contextmanager
    def text(self) -> Iterator[IO[str]]:
        with self.open() as stream:
            try:
                yield io.TextIOWrapper(stream, self._encoding)
            except UnicodeError as error:
                raise BadInput(f"{self.name}: not all in one encoding; save it as UTF-8") from error

    @cached_property
    def head(self) -> bytes:
        if self.path and self.path.is_dir():
            return b""
        with self.open() as stream:
            return stream.read(2**16)

    @cached_property
    def lines(self) -> list[str]:
        """The first few."""
        with self.text() as text:
            return text.read(2**16).split("\n", HEAD_LINES)[:HEAD_LINES]

    @cached_property
    def _encoding(self) -> str:
        with self.open() as stream:
            start = stream.read(HEAD_BYTES)
        if len(start) == HEAD_BYTES:
            # Cut after a whole character, whether that is of two bytes or ends a line.
            start = start[: (start.rfind(b"\n") + 1) // 2 * 2] or start
        return encoding_of(start, self.name)


class _Metered(io.RawIOBase):
    def __init__(self, source: Input, inner: IO[bytes], stored: IO[bytes]) -> None:
        self._source, self._inner, self._stored = source, inner, stored
        self._count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer)
        part = self._inner.read(min(len(view), 2**20))
        view[: len(part)] = part
        self._count += len(part)
        done = min(self._stored.tell(), self._source.size)
        check_ratio(self._source.name, self._count, done)
        self._source.progress = done / max(self._source.size, 1)
        return len(part)


def unpacked(path: Path, is_whole: Callable[[list[str]], bool]) -> Iterator[Input]:
    """All that a path holds. A folder or zip stays one input if `is_whole` of its names."""
    if path.is_dir():
        children = sorted(child for child in path.iterdir() if not hidden(child.name))
        if is_whole([child.name for child in children]):
            yield Input.file(path)
            return
        for child in children:
            if not (child.is_symlink() and child.is_dir()):
                yield from unpacked(child, is_whole)
    elif path.exists() and not path.is_file():
        raise BadInput(f"{path}: not a regular file, which is needed as it is read more than once")
    elif (file := Input.file(path)).name.lower().endswith(_WORKBOOKS):
        yield from _sheets(file)
    elif file.head.startswith(b"PK\x03\x04"):
        members = zip_members(path)
        if is_whole([member.filename for member in members]):
            yield file
            return
        for member in members:
            name = f"{path}: {member.filename}"
            yield Input(name, partial(_member, path, member), member.compress_size)
    else:
        yield file


def hidden(name: str) -> bool:
    """What tools leave beside a file, or have not finished writing."""
    return name.startswith((".", "_", "~")) or name.lower().endswith((".tmp", ".part"))


def zip_members(path: Path, most: int = 2**62) -> list[zipfile.ZipInfo]:
    with _damage(str(path)), zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    size = sum(member.file_size for member in members)
    check_ratio(str(path), size, path.stat().st_size)
    if len(members) > MAX_MEMBERS or size > most:
        raise BadInput(f"{path}: over the limit of {MAX_MEMBERS:,} members or 1 GiB; split it")
    return [m for m in members if not m.is_dir() and not any(map(hidden, Path(m.filename).parts))]


def check_ratio(name: str, unpacked: int, packed: int) -> None:
    if unpacked > max(ANY_FILE, MAX_RATIO * packed):
        raise BadInput(f"{name}: unpacks to over the limit of {MAX_RATIO} times its size")


@contextmanager
def _damage(name: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise BadInput(f"{name}: {getattr(error, 'strerror', None) or error}") from error


def _member(path: Path, member: zipfile.ZipInfo) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        return archive.open(member)


def _sheets(file: Input) -> Iterator[Input]:
    """Each as the CSV that it would be saved as, but with every time written in full."""
    assert file.path
    if file.head.startswith(b"PK"):
        zip_members(file.path, MAX_WORKBOOK)
    try:
        with python_calamine.CalamineWorkbook.from_path(file.path) as book:
            for name in book.sheet_names:
                text = io.StringIO()
                if (sheet := book.get_sheet_by_name(name, load_merged_cells=False)).height:
                    csv.writer(text).writerows(map(_cell, row) for row in sheet.iter_rows())
                    yield Input.held(f"{file.name}: {name}", text.getvalue().encode("utf-8-sig"))
    except python_calamine.CalamineError as error:
        raise BadInput(f"{file.name}: cannot be read as a workbook: {error}") from error


def _cell(value: object) -> object:
    match value:
        case float() if value.is_integer():
            return int(value)
        case date() if not isinstance(value, datetime):
            # A workbook does not tell a date from its midnight.
            return datetime.combine(value, time())
        case timedelta():
            minutes, seconds = divmod(round(value.total_seconds()), 60)
            return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return value
