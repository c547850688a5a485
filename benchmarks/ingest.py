"""Records a second over ZeroMQ, beside a feed that sends each as a message and stores none."""

import json
import multiprocessing

import zmq

from benchmarks.control_room import State
from benchmarks.timing import best, seconds
from feeds import wire
from feeds.records import Records

STATIONS, MINUTES = 1000, 240
BATCH = 12  # minutes


def receive(endpoint, count):
    socket = zmq.Context().socket(zmq.PAIR)
    socket.connect(endpoint)
    socket.send(b"")
    socket.send_json(sum(socket.recv_json()["lane"] for _ in range(count)))
    socket.recv()


def one_by_one(rows):
    with zmq.Context() as context, context.socket(zmq.PAIR) as socket:
        endpoint = f"tcp://127.0.0.1:{socket.bind_to_random_port('tcp://127.0.0.1')}"
        peer = multiprocessing.get_context("spawn").Process(
            target=receive, args=(endpoint, len(rows))
        )
        peer.start()
        socket.recv()

        def send():
            for row in rows:
                socket.send_json(row)
            assert socket.recv_json() == sum(row["lane"] for row in rows)

        taken = seconds(send)
        socket.send(b"")
        peer.join()
    return taken


def compare(road, model):
    """Each sender encodes as it goes, and the daemon also scores."""
    for kind, target in (("records.arrow", "10x"), ("records", "2x")):
        state = State(road, STATIONS)
        minutes = [state.minute(number) for number in range(MINUTES)]
        parts = [Records.join(minutes[at : at + BATCH]) for at in range(0, MINUTES, BATCH)]
        tables = [part.to_arrow(state.names) for part in parts]
        batches = [json.loads(state.request(part, "records")[1]) for part in parts]
        with state.daemon(model) as daemon:
            socket = daemon.connect(zmq.DEALER)

            def send(kind=kind, socket=socket, tables=tables, batches=batches):
                for table, rows in zip(tables, batches, strict=True):
                    text = kind == "records"
                    payload = json.dumps(rows).encode() if text else wire.to_arrow(table)
                    socket.send_multipart([kind.encode(), payload])
                return sum(socket.recv_json()["accepted"] for _ in tables)

            own, accepted = best(send, runs=1)
        assert accepted == sum(map(len, batches))
        work = (
            f"Ingest of {accepted:,} records as {'JSON' if kind == 'records' else 'Arrow'}, on disk"
        )
        theirs = one_by_one([*rows for rows in batches])
        yield work, own, "One JSON record a message, no disk", theirs, target
