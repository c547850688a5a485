"""Binding sockets. Without keys to authenticate peers, nothing binds beyond this machine."""

import ipaddress
import logging
import socket
from collections.abc import Mapping
from pathlib import Path

import zmq
from zmq.auth.thread import ThreadAuthenticator

from detector.daemon.keys import Keys
from detector.settings import DaemonSettings
from feeds.errors import BadInput
from feeds.wire import MAX_BYTES

# A short queue in is the back-pressure. A long one out lets a DEALER read its replies late.
# Well past the size limit, a sender is cut off rather than read and answered.
_INGEST = frozendict({zmq.RCVHWM: 16, zmq.SNDHWM: 100_000, zmq.MAXMSGSIZE: 4 * MAX_BYTES})
# A subscriber that falls this far behind loses messages, and holds up nobody.
_EVENTS = frozendict({zmq.SNDHWM: 100_000, zmq.MAXMSGSIZE: 1024})
_SCORES = _EVENTS | {zmq.SNDHWM: 10_000}


class Sockets:
    """The ZeroMQ sockets. With keys, each speaks only CURVE, and only to listed clients."""

    def __init__(self, settings: DaemonSettings, keys: Keys | None) -> None:
        self.keys = keys  # replaced at a reload
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._doorman = ThreadAuthenticator(self._context, log=logging.getLogger(__name__))
        if keys:
            self._doorman.start()
            self._doorman.configure_curve_callback(credentials_provider=self)
        try:
            self.ingest = self._bind(zmq.ROUTER, settings.ingest, _INGEST)
            self.alarms = self._bind(zmq.PUB, settings.alarm_endpoint, _EVENTS)
            self.scores = self._bind(zmq.PUB, settings.scores, _SCORES) if settings.scores else None
        except BadInput:
            self.close()
            raise

    @property
    def endpoints(self) -> dict[str, str]:
        bound = {"ingest": self.ingest, "alarms": self.alarms, "scores": self.scores}
        return {name: s.getsockopt_string(zmq.LAST_ENDPOINT) for name, s in bound.items() if s}

    def callback(self, _domain: str, key: bytes) -> bool:
        """Asked by the authenticator, of each client that connects."""
        return self.keys is not None and key in self.keys.clients

    def close(self) -> None:
        if self._doorman.is_alive():
            self._doorman.stop()
        self._context.destroy()

    def _bind(
        self, kind: int, endpoint: str, options: Mapping[zmq.SocketOption, int]
    ) -> zmq.Socket[bytes]:
        bound = self._context.socket(kind)
        for option, value in {zmq.LINGER: 1000, zmq.TCP_KEEPALIVE: 1, **options}.items():
            bound.setsockopt(option, value)
        if self.keys:
            bound.curve_secretkey, bound.curve_server = self.keys.secret, True
        try:
            if endpoint.startswith("ipc://"):
                if Path(endpoint.removeprefix("ipc://")).is_file():
                    raise BadInput(f"{endpoint}: a file is there, which listening would delete")
                bound.bind(endpoint)
            else:
                address = endpoint.removeprefix("tcp://")
                host, port = allowed(address, self.keys, example="tcp://127.0.0.1:5555")
                bound.ipv6 = ":" in host
                bound.bind(f"tcp://{host}:{port or '*'}")
        except zmq.ZMQError as error:
            raise BadInput(f"{endpoint}: cannot listen there: {error.strerror}") from error
        return bound


def bind_http(address: str, keys: Keys | None) -> socket.socket:
    host, port = allowed(address, keys, example="127.0.0.1:9555")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise BadInput(f"{address}: cannot listen there: {error.strerror}") from error


def split_envelope(frames: list[bytes]) -> tuple[list[bytes], list[bytes]]:
    """A request's return address and its body. A REQ ends the address with an empty frame.

    >>> split_envelope([b"peer", b"", b"crashes", b"[]"])
    ([b'peer', b''], [b'crashes', b'[]'])
    """
    cut = frames.index(b"") + 1 if b"" in frames[:-1] else 1
    return frames[:cut], frames[cut:]


def allowed(address: str, keys: Keys | None, *, example: str) -> tuple[str, int]:
    """The host and port of an address that may be bound."""
    host, number, local = host_and_port(address, example=example)
    if not local and not keys:
        raise BadInput(
            f"{address}: without keys the daemon listens only on loopback, such as {example}; "
            "make some with `crashcast keys`, and set daemon.keys"
        )
    return host, number


def host_and_port(address: str, *, example: str) -> tuple[str, int, bool]:
    """And whether the host is loopback."""
    host, _, port = address.rpartition(":")
    host = {"localhost": "127.0.0.1", "*": "0.0.0.0"}.get(host, host.strip("[]"))
    try:
        local, number = ipaddress.ip_address(host).is_loopback, 0 if port == "*" else int(port)
    except ValueError:
        number = -1
    if not 0 <= number <= 65535:
        raise BadInput(f"{address}: not an address such as {example}")
    return host, number, local
