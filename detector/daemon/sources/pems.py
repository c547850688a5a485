"""Listens for PeMS's real-time lines, which come as a UDP datagram for each station."""

import socket
import threading
from collections import deque
from contextlib import suppress
from ipaddress import ip_address

from detector.daemon.sockets import host_and_port
from detector.daemon.sources.source import Source, Surroundings
from detector.settings import PemsSource
from feeds.errors import BadInput
from feeds.formats import pems_realtime
from feeds.inputs import Input

GATHER = 0.5  # seconds of datagrams that make one request
MOST_WAITING = 200_000  # datagrams
MAX_DATAGRAM = 2048  # bytes


class Listener:
    """Outlives reloads, and does nothing but listen, as nobody sends a datagram again."""

    def __init__(self, own: PemsSource) -> None:
        host, port, local = host_and_port(own.listen, example="127.0.0.1:9556")
        if not local and not own.senders:
            raise BadInput(
                f"{own.listen}: anyone can send UDP, so beyond loopback it needs senders, "
                'such as ["192.0.2.7"]'
            )
        self.waiting: deque[bytes] = deque()
        self.dropped = 0  # from strangers, too long, or with too many waiting
        self._senders = own.senders
        self._socket = socket.socket(
            socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM
        )
        try:
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**24)
            self._socket.bind((host, port))
        except OSError as error:
            self._socket.close()
            raise BadInput(f"{own.listen}: cannot listen there: {error.strerror}") from error
        self.address = f"{own.listen.rpartition(':')[0]}:{self._socket.getsockname()[1]}"
        threading.Thread(target=self._listen, daemon=True).start()

    def close(self) -> None:
        self._socket.close()

    def _listen(self) -> None:
        with suppress(OSError):
            while True:
                line, (host, *_) = self._socket.recvfrom(MAX_DATAGRAM + 1)
                known = not self._senders or any(ip_address(host) in each for each in self._senders)
                if known and len(line) <= MAX_DATAGRAM and len(self.waiting) < MOST_WAITING:
                    self.waiting.append(line)
                else:
                    self.dropped += 1


class Pems(Source):
    def __init__(self, own: PemsSource, around: Surroundings, listener: Listener) -> None:
        super().__init__(own, own.listen, around)
        self._listener = listener
        self._dropped = listener.dropped

    def turn(self) -> float:
        waiting, dropped = self._listener.waiting, self._listener.dropped
        self.left_out, self._dropped = self.left_out + dropped - self._dropped, dropped
        if lines := [waiting.popleft() for _ in range(len(waiting))]:
            # One datagram's stray bytes must not decide how the others are read.
            text = "\n".join(line.rstrip(b"\0").decode("ascii", "replace") for line in lines)
            try:
                self.take(Input.held(self.name, text.encode("utf-8-sig")), pems_realtime.FORMAT)
                self.succeeded()
            except BadInput as error:
                # Waiting would not mend these, and would hold up the next.
                self.failed(error)
        return GATHER
