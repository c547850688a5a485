"""A table on its way in, from a file or the wire, with the rows found bad so far."""

import re
from collections.abc import Callable, Iterator, Sequence
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from feeds.arrays import Bools, Floats, Ints
from feeds.errors import BadInput

MAX_ERRORS = 20

type _Rejection = tuple[Ints, str, str | Callable[[int], str]]  # rows, column and cause

BLANK = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "\\n"})
_TRUTH = frozendict(
    dict.fromkeys(("1", "1.0", "true", "t", "yes", "y"), 1.0)
    | dict.fromkeys(("0", "0.0", "false", "f", "no", "n"), 0.0)
)
NUMBER = re.compile(r"[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|inf(inity)?)", re.ASCII | re.I)
_THOUSANDS = frozendict({".": ",", ",": "."})
_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def column_name(heading: str) -> str:
    """
    >>> column_name(" Logged At ")
    'logged_at'
    """
    return re.sub(r"[\s_-]+", "_", heading.strip().lower())


def quoted(value: object) -> str:
    """A user's value, made short and printable for a message."""
    text = str(value)
    return repr(text[:60] + "..." * (len(text) > 60))


class Unsettled(ValueError):
    """A cell has two meanings, between which a setting must choose. It is not just one bad row."""


class Table:
    """Gives columns as arrays. A bad cell marks its row in `bad`, and harms no other row."""

    def __init__(
        self, source: str, data: pa.Table, *, lines: Ints | None = None, first_row: int = 1
    ) -> None:
        self.source = source
        self.headings = data.column_names  # as they came
        self.data = data.rename_columns([column_name(name) for name in data.column_names])
        self.bad: Bools = np.zeros(len(data), bool)
        self.unread: list[str] = []  # a message for each line that made no row
        self.spoilt: dict[str, Bools] = {}  # by column: bad cells that their rows can do without
        self.unsettled = ""  # the first message of that kind
        self.decimal = ""  # the decimal mark, if it was declared
        self.missing: frozenset[float | str] = frozenset()  # codes for it, in lower case
        self._lines = lines
        self._first_row = first_row
        self._rejections: list[_Rejection] = []

    def __len__(self) -> int:
        return len(self.bad)

    def __contains__(self, name: str) -> bool:
        return name in self.data.column_names

    def alone(self, name: str) -> Table:
        """One column, to be tried without marking any row of this table."""
        data = pa.table({name: self.column(name)})
        table = Table(self.source, data, lines=self._lines, first_row=self._first_row)
        table.decimal = self.decimal
        return table

    def require(self, names: Sequence[str]) -> None:
        if missing := [name for name in names if name not in self]:
            found = ", ".join(map(quoted, self.data.column_names[:20])) or "none"
            raise BadInput(f"{self.source}: no column {', '.join(missing)}; it has {found}")

    def refuse_lookalike(self, name: str, pattern: str) -> None:
        """Extra columns are ignored, which must not swallow a needed one under another name."""
        if name not in self:
            for other in filter(re.compile(pattern).fullmatch, self.data.column_names):
                raise BadInput(f"{self.source}: no column {name}; rename {quoted(other)} to it")

    def reject(self, rows: Bools, name: str, cause: str | Callable[[int], str]) -> None:
        """Mark rows as bad for their cell in column `name`. A row keeps its first cause."""
        if rows.any() and (rows := rows & ~self.bad).any():
            self._rejections.append((np.flatnonzero(rows), name, cause))
            self.bad |= rows

    def place(self, row: int) -> str:
        where = (
            f"row {self._first_row + row}" if self._lines is None else f"line {self._lines[row]}"
        )
        return f"{self.source}, {where}"

    def errors(self, most: int = MAX_ERRORS) -> list[str]:
        first = [(row, each) for each in self._rejections for row in each[0][:most].tolist()]
        first.sort(key=lambda error: error[0])
        return [*self.unread, *(self._message(*error) for error in first[:most])][:most]

    def causes(self) -> Iterator[tuple[str, int, str]]:
        """Each cause, with its number of rows and the message of the first."""
        if self.unread:
            yield "too many or too few fields", len(self.unread), self.unread[0]
        for rejection in self._rejections:
            rows, name, cause = rejection
            why = cause if isinstance(cause, str) else cause(rows[0])
            yield f"{name} {why}", len(rows), self._message(rows[0], rejection)

    def check(self) -> None:
        """Refuse the whole table if any row is bad."""
        if count := int(self.bad.sum()) + len(self.unread):
            more = f" (one of at least {count:,} bad rows)" * (count > 1)
            raise BadInput(self.errors()[0] + more)

    def put(self, name: str, column: pa.Array | list[str]) -> None:
        """Add a column, in place of any of that name."""
        kept = [number for number, other in enumerate(self.data.column_names) if other != name]
        array = pa.array(column, pa.string()) if isinstance(column, list) else column
        self.data = self.data.select(kept).append_column(name, array)

    def reword(self, name: str, change: Callable[[str], str]) -> None:
        words, index = self.words(name)
        self.put(
            name, pa.DictionaryArray.from_arrays(index, pa.array(map(change, words), pa.string()))
        )

    def _message(self, row: int, rejection: _Rejection) -> str:
        _, name, cause = rejection
        cell = self.column(name).slice(row, 1).cast(pa.large_string())[0].as_py()
        why = cause if isinstance(cause, str) else cause(row)
        what = f"{quoted(cell)} {why}" if cell and cell.strip() else "is empty"
        return f"{self.place(row)}: {name} {what}"

    def column(self, name: str) -> pa.Array:
        if self.data.column_names.count(name) > 1:
            raise BadInput(f"{self.source}: more than one column is named {name}")
        if name not in self:
            return pa.nulls(len(self))
        column = self.data[name]
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()

    def words(self, name: str) -> tuple[list[str], Ints]:
        """A column's distinct texts, and each row's index among them: Python runs per text."""
        column = self.column(name)
        try:
            if not pa.types.is_dictionary(column.type):
                column = column.cast(pa.large_string()).dictionary_encode()
            words = column.dictionary.cast(pa.large_string()).to_pylist()
        except pa.ArrowException as error:
            raise BadInput(f"{self.source}: column {name} holds {column.type}") from error
        index = column.indices.cast(pa.int32())
        index = (pc.fill_null(index, len(words)) if index.null_count else index).to_numpy()
        return [(word or "").strip() for word in words] + [""], index

    def blank(self, name: str) -> Bools:
        words, index = self.words(name)
        return np.array(list(map(self._blank, words))).take(index)

    def _blank(self, word: str) -> bool:
        return word.lower() in BLANK or word.lower() in self.missing

    def matching(self, name: str, pattern: str) -> Bools:
        """The rows whose cell is all this pattern, in any letter case."""
        words, index = self.words(name)
        return np.array([bool(re.fullmatch(pattern, word, re.I)) for word in words]).take(index)

    def texts(self, name: str, *, required: bool = False, keep: str = "") -> list[str]:
        """`keep` is a word that elsewhere stands for a blank."""
        words, index = self.words(name)
        # Otherwise every crash whose id is NULL would be a correction of the one before.
        words = ["" if self._blank(word) and word.lower() != keep else word for word in words]
        self.reject(np.array([required and not w for w in words])[index], name, "is not a name")
        return [words[each] for each in index.tolist()]

    def parsed(self, name: str, parse: Callable[[str], float]) -> Floats:
        """Each cell through `parse`, whose ValueError rejects the row. A blank cell is NaN."""
        words, index = self.words(name)
        values = np.full(len(words), np.nan)
        causes: dict[tuple[str, bool], list[int]] = {}
        for each, word in enumerate(words):
            try:
                if not self._blank(word):
                    values[each] = parse(word)
            except ValueError as error:
                causes.setdefault((str(error), isinstance(error, Unsettled)), []).append(each)
        for (cause, unsettled), faulty in causes.items():
            rows = np.isin(index, faulty) & ~self.bad
            self.reject(rows, name, cause)
            if unsettled and rows.any() and not self.unsettled:
                self.unsettled = self._message(int(rows.argmax()), self._rejections[-1])
        return np.asarray(values.take(index))

    def numbers(self, name: str, *, count: bool = False) -> Floats:
        """A comma is a decimal mark, except that in a `count` either mark may group thousands."""
        values = self._numbers(name, count)
        codes = np.array([code for code in self.missing if not isinstance(code, str)], values.dtype)
        return (
            np.asarray(np.where(np.isin(values, codes), np.nan, values)) if len(codes) else values
        )

    def decimals(self, name: str) -> Floats:
        """As they were written: single precision would make 53.3 into 53.299999."""
        values = self.numbers(name)
        return np.asarray(values if values.dtype == float else values.astype(str), float)

    def _numbers(self, name: str, count: bool) -> Floats:
        column = self.column(name)
        if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
            values = column.to_numpy(zero_copy_only=False)
            return np.asarray(values, np.promote_types(values.dtype, np.float32))
        marked = (word for word in self.words(name)[0] if "," in word or "." in word)
        unsure = count and not self.decimal and all(map(_GROUPED.fullmatch, marked))
        thousands = _THOUSANDS.get(self.decimal)

        def parse(word: str) -> float:
            word = (
                word if word.isascii() else normalize("NFKC", word).replace("\N{MINUS SIGN}", "-")
            )
            if thousands and thousands in word:
                if not re.fullmatch(rf"-?[1-9]\d{{0,2}}(\{thousands}\d{{3}})+(\D\d+)?", word):
                    raise ValueError(f"is not a number with {self.decimal!r} as its decimal mark")
                word = word.replace(thousands, "")
            if not NUMBER.fullmatch(word):
                raise ValueError("is not a plain number")
            if unsure and _GROUPED.fullmatch(word):
                raise Unsettled(
                    "may be thousands or a fraction: write counts without a mark, "
                    "or import it with decimal set in the mapping"
                )
            return float(word.replace(",", "."))

        return self.parsed(name, parse)

    def integers(self, name: str, *, most: int) -> Ints:
        """Whole numbers from 0 to `most`. A blank cell is 0."""
        column = self.column(name)
        whole = pa.types.is_integer(column.type) and not column.null_count
        values = column.to_numpy() if whole else self.numbers(name)
        valid = (values >= 0) & (values <= most) & (values == np.floor(values))
        self.reject(~valid & ~np.isnan(values), name, f"is not a whole number from 0 to {most}")
        return np.where(valid, values, 0).astype(np.int32)

    def flags(self, name: str, *, required: bool = False) -> Bools:
        def parse(word: str) -> float:
            if word.lower() not in _TRUTH:
                raise ValueError("is neither 1 nor 0")
            return _TRUTH[word.lower()]

        values = self.parsed(name, parse)
        self.reject(np.isnan(values) & required, name, "is neither 1 nor 0")
        return np.equal(values, 1)
