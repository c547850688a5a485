"""The parts of one state folder."""

from pathlib import Path

from detector.daemon.state.actions import Actions
from detector.daemon.state.archive import Archive
from detector.daemon.state.database import Database
from detector.daemon.state.events import Events
from detector.daemon.state.journal import Journal


class State:
    def __init__(self, folder: Path) -> None:
        self.database = Database(folder)
        self.journal = Journal(self.database)
        self.events = Events(self.database)
        self.actions = Actions(self.database)
        self.archive = Archive(folder / "archive")

    def close(self) -> None:
        self.database.close()
