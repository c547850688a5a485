"""An analyst's table, whose columns are numbers or categories."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from os import PathLike
from typing import Any, NamedTuple, NoReturn, Self
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from feeds.arrays import Bools, Floats, Ints
from feeds.errors import BadInput
from feeds.table import BLANK, NUMBER, Table, column_name, quoted
from severity.sources import read_any

# A path, or whatever Arrow makes a table of: a pandas or Polars frame, or a dict of columns.
type Source = str | PathLike[str] | Rows | Any

# "None" may be a category, as of injuries, and must not be dropped as a blank.
_BLANK = BLANK - {"none"}
_TRUTH = frozendict(true="1", false="0")
# A figure with a unit, a currency or grouped thousands, which must not pass for a category.
_DRESSED = re.compile(
    r"[$€£]\s?[\d.,]+|-?[\d.,]+\s*(%|mph|km/h|kph|km|mi|ft|m|s)|\d{1,3}([ \xa0\u202f']\d{3})+.*",
    re.I,
)


class Categories(NamedTuple):
    names: list[str]
    codes: Ints  # by row, and -1 where blank
    ordered: bool = False


class Key(NamedTuple):
    number: float  # infinite for a word
    word: str = ""
    digits: str = ""  # of a fraction, as the codes 1.1 and 1.10 differ


def category_key(name: str) -> Key:
    """What sorts categories and tells them apart, which letter case does not.

    >>> category_key("2.0") == category_key("2") < category_key("10") < category_key("Rain")
    True
    """
    name = _TRUTH.get(name.casefold(), name)
    # A longer whole number is an identifier, whose last digits a float would lose.
    if NUMBER.fullmatch(name) and not (name.isdecimal() and len(name) > 15):
        number = float(digits := name.replace(",", "."))
        return Key(number, digits="" if number.is_integer() else digits)
    return Key(np.inf, " ".join(normalize("NFKC", name).casefold().split()))


@dataclass(frozen=True, eq=False)
class Rows:
    """Some of a table's rows. Each column is read once, however it is then divided."""

    table: Table
    index: Ints
    separator: str  # of a CSV. Other tables have none, and their columns have types
    shifts: Mapping[str, float] = frozendict()  # added to some columns, to find a derivative
    _numbers: dict[str, Floats] = field(default_factory=dict)
    _categories: dict[str, Categories] = field(default_factory=dict)

    @classmethod
    def of(
        cls, source: Source, columns: Iterable[str], *, hints: Iterable[str] = (), decimal: str = ""
    ) -> Rows:
        """`columns` are needed. They and the `hints` tell the header from a title above it."""
        if decimal not in ("", ".", ","):
            raise BadInput("--decimal: must be a point or a comma")
        names = list(dict.fromkeys(map(column_name, columns)))
        if isinstance(source, Rows):
            source.table.require(names)
            return source
        table, separator = read_any(source, names, list(hints))
        table.require(names)
        table.check()
        if not len(table):
            raise BadInput(f"{table.source}: it has no rows")
        table.decimal = decimal
        return cls(table, np.arange(len(table)), separator)

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: Ints | Bools) -> Self:
        return replace(self, index=self.index[rows])

    def as_given(self) -> pa.Table:
        """Every column under its own heading, and a CSV's dialect, to be written out again."""
        table, columns = self.table, self.table.data.columns
        if not self.separator:
            return pa.table(columns, table.headings).take(self.index)
        columns = [each.cast(pa.large_string()) for each in columns]
        commas = (pc.any(pc.match_substring_regex(e, r"^-?\d+,\d+$")).as_py() for e in columns)
        decimal = table.decimal or ("," if self.separator != "," and any(commas) else ".")
        dialect = {"separator": self.separator, "decimal": decimal}
        return pa.table(columns, table.headings, metadata=dialect).take(self.index)

    def fail(self, cause: str) -> NoReturn:
        cause = "".join(each if each.isprintable() else "?" for each in cause)
        raise BadInput(f"{self.table.source}: {cause}")

    def refuse(self, bad: Bools, cause: str) -> None:
        if count := int(bad.sum()):
            more = f" (one of {count:,} such rows)" * (count > 1)
            raise BadInput(f"{self.table.place(self.index[bad.argmax()])}: {cause}{more}")

    def filled(self, columns: Iterable[str], *, drop: bool) -> Self:
        """The rows with no blank cell in these columns, which is all of them unless `drop`."""
        kept = np.ones(len(self), bool)
        for name in columns:
            blank = self._blank(column_name(name))[self.index]
            if not drop:
                self.refuse(blank, f"{name} is blank; fill it in, or use --drop-blank")
            if not (kept := kept & ~blank).any():
                self.fail(f"no row is left, as the rest are blank in {name}")
        return self if kept.all() else self[kept]

    def is_numeric(self, name: str) -> bool:
        """One number makes it so: a slip in a column of speeds must not make categories of them."""
        kind = self.table.column(name := column_name(name)).type
        if pa.types.is_dictionary(kind) and not self.separator:
            return False
        if self._plain(name) is not None:
            return True
        words = self._all_categories(name).names
        return any(not category_key(word).word or _DRESSED.fullmatch(word) for word in words)

    def numbers(self, name: str) -> Floats:
        if (values := self._plain(name := column_name(name))) is None:
            values = self._numbers[name] = self._worded(name)
        values = values[self.index]
        self.refuse(~np.isfinite(values), f"{name} is not a finite number")
        return values + self.shifts[name] if name in self.shifts else values

    def categories(self, name: str) -> Categories:
        found = self._all_categories(column_name(name))
        self.refuse((codes := found.codes[self.index]) < 0, f"{name} is blank")
        return found._replace(codes=codes)

    def coded(self, name: str, found: Categories, known: list[str]) -> Ints:
        """Each row's place among the `known` categories, outside which it may not be."""
        places = {category_key(each): place for place, each in enumerate(known)}
        codes = np.array([places.get(category_key(each), -1) for each in found.names])[found.codes]
        if (unseen := codes < 0).any():
            stranger = quoted(found.names[found.codes[unseen.argmax()]])
            some = listed(map(quoted, known), 12)
            self.refuse(unseen, f"{name} {stranger} is unseen: the model knows only {some}")
        return codes

    def _blank(self, name: str) -> Bools:
        if (values := self._plain(name)) is not None:
            return np.isnan(values)
        return self._all_categories(name).codes < 0

    def _plain(self, name: str) -> Floats | None:
        """The column, if Arrow can take it for numbers just as it stands."""
        if name not in self._numbers and name not in self._categories:
            column = self.table.column(name)
            if pa.types.is_duration(column.type):
                column = pa.array(column.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"))
            elif column.type in (pa.string(), pa.large_string()):
                # A cast that fails is slow, so let it fail on the distinct words only.
                column = column.dictionary_encode()
            worded = pa.types.is_dictionary(column.type)
            if worded and (self.separator == ";" or self.table.decimal == ","):
                return None
            try:
                values = (_nulled(column.dictionary) if worded else column).cast(
                    pa.float64(), safe=False
                )
            except pa.ArrowException:
                return None
            values = values.take(column.indices) if worded else values
            self._numbers[name] = values.to_numpy(zero_copy_only=False)
        return self._numbers.get(name)

    def _worded(self, name: str) -> Floats:
        table = self.table.alone(name)
        table.reword(name, lambda word: _TRUTH.get(word.casefold(), word))
        doubtful = self.separator == ";" or any("," in word for word in table.words(name)[0])
        values = table.numbers(name, count=doubtful)
        if table.unsettled:
            raise BadInput(f"{table.unsettled.rpartition(':')[0]}: give the mark with --decimal")
        if table.bad.any():
            raise BadInput(f"{table.errors()[0]}; mend it, or in a formula write C({name})")
        return values.astype(float)

    def _all_categories(self, name: str) -> Categories:
        if name not in self._categories:
            self._plain(name)
            words, index = self.table.words(name)
            ordered = getattr(self.table.column(name).type, "ordered", False)
            keys = [None if w.lower() in _BLANK else category_key(w) for w in words]
            # Of several spellings, the same is chosen whatever the order of the rows.
            spelt = {k: w for w, k in sorted(dict(zip(words, keys, strict=True)).items()) if k}
            order = list(dict.fromkeys(filter(None, keys))) if ordered else sorted(spelt)
            place = {key: number for number, key in enumerate(order)}
            codes = np.array([place[key] if key else -1 for key in keys], np.int32)[index]
            names = [_name(key, spelt[key]) for key in order]
            self._categories[name] = Categories(names, codes, ordered)
        return self._categories[name]


def _nulled(words: pa.Array) -> pa.Array:
    words = pc.utf8_trim_whitespace(words.cast(pa.large_string()))
    return pc.if_else(pc.is_in(pc.utf8_lower(words), pa.array(_BLANK, words.type)), None, words)


def _name(key: Key, spelling: str) -> str:
    """A whole number is written plainly, unless its leading zero shows it to be a code."""
    plain = key.number.is_integer() and not re.match(r"0\d", spelling)
    return f"{key.number:.15g}" if plain else spelling


def listed(names: Iterable[str], most: int) -> str:
    first = list(islice(names, most + 1))
    return ", ".join(first[:most]) + ", ..." * (len(first) > most)


def distinct(*columns: Floats | Ints) -> tuple[Ints, Floats]:
    """The first of each set of equal rows, and how many there are. Crash tables repeat a lot.

    >>> [each.tolist() for each in distinct(np.array([5, 6, 5]), np.array([1, 1, 1]))]
    [[0, 1], [2.0, 1.0]]
    """
    keys = {str(number): column for number, column in enumerate(columns)}
    groups = pa.table(keys | {"row": np.arange(len(columns[0]))}).group_by(list(keys), False)
    found = groups.aggregate([("row", "min"), ("row", "count")]).sort_by("row_min")
    return found["row_min"].to_numpy(), found["row_count"].to_numpy().astype(float)
