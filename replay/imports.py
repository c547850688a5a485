"""`import`: agencies' files into a dataset, behind a progress bar, and the account of it."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from detector.export import spreadsheet
from detector.settings import Settings
from feeds.errors import BadInput
from feeds.files import replacing
from feeds.formats.base import Job
from feeds.formats.mapping import Mapping
from feeds.imports.account import Account
from feeds.imports.importer import update_dataset
from feeds.settings import known_zone, read_toml
from feeds.stamps import iso
from replay.display import listed, say, some
from replay.history import progress

UNMATCHED = "unmatched.csv"
MOST_SHOWN = 40  # crashes, or causes


def import_files(
    files: Sequence[Path],
    out: Path,
    settings: Settings,
    *,
    form: str = "",
    timezone: str = "",
    mapping: Path | None = None,
    roads: Sequence[str] = (),
    start: str = Job.start,
) -> Account:
    try:
        zone = known_zone(timezone)
    except ValueError as error:
        raise BadInput(f"--timezone: {error}") from error
    job = Job(settings.feed, zone, read_toml(mapping, Mapping) if mapping else Mapping(), start)
    rules, shown = settings.labels, 0.0
    with progress("Importing", 1) as advance:

        def on_progress(share: float) -> None:
            nonlocal shown
            advance(max(share - shown, 0))
            shown = max(share, shown)

        account = update_dataset(
            files, out, job, form, roads, on_progress, radius=rules.radius, merge=rules.merge
        )
    if account.unmatched:
        rows = [{"crash": crash, "why": why} for crash, why in account.unmatched]
        with replacing(out / UNMATCHED) as scratch:
            scratch.write_text(spreadsheet(("crash", "why"), rows), "utf-8", newline="")
    elif account.crashes["read"] or not account.crashes["unmatched"]:
        (out / UNMATCHED).unlink(missing_ok=True)
    return account


def show_import(account: Account, out: Path) -> None:
    say(f"Files read: {listed(account.files)}.")
    _show_read(account)
    for note in account.notes:
        say(note)
    causes = account.left_out.most_common()
    if causes or not (account.unmatched or account.records["conflicting"]):
        say("Left out:" if causes else "Nothing was left out.")
    for (what, why), count in causes[:MOST_SHOWN]:
        example = account.examples[what, why]
        say(f"{count:12,} {what} {why}" + f", such as {example}" * bool(example))
    if rest := sum(count for _, count in causes[MOST_SHOWN:]):
        say(f"{rest:12,} for other causes")
    if unmatched := account.unmatched:
        say(f"Crashes that match no station: {len(unmatched):,}, each listed in {out / UNMATCHED}.")
        if len(unmatched) > MOST_SHOWN:
            for why, count in Counter(why for _, why in unmatched).most_common():
                say(f"{count:12,} as {why}")
        for crash, why in unmatched * (len(unmatched) <= MOST_SHOWN):
            say(f"  {crash}: {why}")
    if unplaced := account.unplaced:
        say(
            f"Stations with records but no place: {some(unplaced)}. Until a station list places "
            "them, they can be checked and scored, but not trained on or evaluated."
        )
    say(
        f"Now in {out}: placed stations {account.stations['placed']:,}, crash reports near them "
        f"{account.crashes['matched']:,}. Its zone is "
        + (f"{account.zone}." if account.zone else "unknown; give one with --timezone.")
    )


def _show_read(account: Account) -> None:
    records, stations, crashes = account.records, account.stations, account.crashes
    if account.span:
        first, last = (iso(time, account.zone) for time in account.span)
        line = (
            f"Records: {records['read']:,} read, from {first} to {last}; {records['added']:,} new"
        )
        if repeats := records["read"] - records["added"]:
            line += f", and {repeats:,} duplicates"
        if conflicts := records["conflicting"]:
            line += f", of which {conflicts:,} had other values and lost to the first"
        say(f"{line}.")
    if stations["read"]:
        changed = f", which changed {stations['changed']:,}" * bool(stations["changed"])
        say(f"Stations: {stations['read']:,} read{changed}.")
    if crashes["read"]:
        say(f"Crash entries: {crashes['read']:,} read.")
