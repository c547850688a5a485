"""Binding sockets. Nothing here authenticates a peer, so nothing binds beyond this machine."""

import ipaddress
import socket
from pathlib import Path

import zmq

from feeds.errors import BadInput
from feeds.wire import MAX_BYTES


def bind_ingest(endpoint: str) -> zmq.Socket[bytes]:
    # A short queue in is the back-pressure. A long one out lets a DEALER read its replies late.
    # Well past the size limit, a sender is cut off rather than read and answered.
    options = {zmq.RCVHWM: 16, zmq.SNDHWM: 100_000, zmq.MAXMSGSIZE: 4 * MAX_BYTES}
    return _bind(zmq.ROUTER, endpoint, options)


def bind_publisher(endpoint: str) -> zmq.Socket[bytes]:
    return _bind(zmq.PUB, endpoint, {zmq.SNDHWM: 100_000})


def bind_http(address: str) -> socket.socket:
    host, port = _loopback(address, example="127.0.0.1:9555")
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


def _bind(kind: int, endpoint: str, options: dict[zmq.SocketOption, int]) -> zmq.Socket[bytes]:
    bound: zmq.Socket[bytes] = zmq.Context.instance().socket(kind)
    for option, value in ({zmq.LINGER: 1000, zmq.TCP_KEEPALIVE: 1} | options).items():
        bound.setsockopt(option, value)
    try:
        if endpoint.startswith("ipc://"):
            if Path(endpoint.removeprefix("ipc://")).is_file():
                raise BadInput(f"{endpoint}: a file is there, which listening would delete")
            bound.bind(endpoint)
        else:
            host, port = _loopback(endpoint.removeprefix("tcp://"), example="tcp://127.0.0.1:5555")
            bound.ipv6 = ":" in host
            bound.bind(f"tcp://{host}:{port or '*'}")
    except zmq.ZMQError as error:
        raise BadInput(f"{endpoint}: cannot listen there: {error.strerror}") from error
    return bound


def _loopback(address: str, *, example: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    host = "127.0.0.1" if host == "localhost" else host.strip("[]")
    port = "0" if port == "*" else port
    if not port.isdecimal() or int(port) > 65535:
        raise BadInput(f"{address}: not an address such as {example}")
    try:
        if ipaddress.ip_address(host).is_loopback:
            return host, int(port)
    except ValueError:
        pass
    raise BadInput(
        f"{address}: the daemon has no authentication, so it listens only on loopback, such as "
        f"{example}; reach it from elsewhere through a tunnel"
    )
