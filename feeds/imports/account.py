"""What an import read, and what it left out and why."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Account:
    files: Counter[str] = field(default_factory=Counter)  # by format
    records: Counter[str] = field(default_factory=Counter)  # read, added and conflicting
    stations: Counter[str] = field(default_factory=Counter)  # read, changed and placed
    crashes: Counter[str] = field(default_factory=Counter)  # read, and matched in the dataset
    left_out: Counter[tuple[str, str]] = field(default_factory=Counter)  # by what they are, and why
    examples: dict[tuple[str, str], str] = field(default_factory=dict)
    unmatched: list[tuple[str, str]] = field(default_factory=list)  # each crash, and why
    unplaced: list[str] = field(default_factory=list)  # stations with records and no place
    notes: dict[str, None] = field(default_factory=dict)  # what was assumed, each once
    span: tuple[int, int] | None = None  # of the records read
    zone: str = ""

    def leave_out(self, count: int, what: str, why: str, example: str = "") -> None:
        if count:
            self.left_out[what, why] += count
            self.examples.setdefault((what, why), example)

    def note(self, text: str) -> None:
        self.notes[text] = None
