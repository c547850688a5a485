"""Sources fetch an agency's feeds for the ingest. To add one, write its file and list it here."""

from collections.abc import Mapping

from detector.daemon.setup import Setup
from detector.daemon.sources.folder import Folder
from detector.daemon.sources.iris import Iris
from detector.daemon.sources.pems import Listener, Pems
from detector.daemon.sources.source import Deliveries, Source, Surroundings
from detector.daemon.state.database import Database
from detector.settings import FolderSource, IrisSource, PemsSource
from feeds.imports.inventory import Inventory


def sources(
    setup: Setup, database: Database, deliveries: Deliveries, listeners: Mapping[str, Listener]
) -> list[Source]:
    if not setup.settings.sources:
        return []
    inventory = Inventory.of(setup.settings.daemon.stations.parent)
    around = Surroundings(setup, inventory, database, deliveries)
    made: list[Source] = []
    for own in setup.settings.sources:
        match own:
            case IrisSource():
                made.append(Iris(own, around))
            case PemsSource():
                made.append(Pems(own, around, listeners[own.listen]))
            case FolderSource():
                made.append(Folder(own, around))
    return made
