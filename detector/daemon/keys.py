"""The folder of keys: CURVE certificates for ZeroMQ, and tokens for HTTP."""

import hmac
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, Self

import zmq
import zmq.auth

from feeds.errors import BadInput
from feeds.files import read_text

type Role = Literal["operators", "readers"]

ROLES: tuple[Role, ...] = ("operators", "readers")
SHORTEST_TOKEN = 20

_NAME = re.compile(r"\w[\w-]{0,39}", re.ASCII)


class Caller(NamedTuple):
    name: str
    role: Role


@dataclass(frozen=True, repr=False)
class Keys:
    secret: bytes
    clients: frozenset[bytes]
    tokens: Mapping[bytes, Caller]

    @classmethod
    def load(cls, folder: Path) -> Self:
        tokens = {}
        for role in ROLES:
            for path in (folder / role).glob("*.token"):
                token = read_text(path, limit=2**20).strip().encode()
                if len(token) < SHORTEST_TOKEN:
                    raise BadInput(f"{path}: a token needs {SHORTEST_TOKEN} characters or more")
                tokens[token] = Caller(path.stem, role)
        clients = frozenset(map(public_key, (folder / "clients").glob("*.key")))
        return cls(secret_key(folder / "server.key_secret"), clients, tokens)

    def caller(self, token: bytes) -> Caller | None:
        found = (who for own, who in self.tokens.items() if hmac.compare_digest(own, token))
        return next(found, None)


def make_keys(
    folder: Path, *, clients: Sequence[str], operators: Sequence[str], readers: Sequence[str]
) -> list[Path]:
    """Add what the folder lacks, and replace nothing. Gives the files for their holders."""
    for name in (*clients, *operators, *readers):
        if not _NAME.fullmatch(name):
            raise BadInput(f"{name!r}: a name is up to 40 letters, digits, hyphens and underscores")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    files = [_pair(folder, "server")]
    for name in clients:
        files.append(_pair(folder / "clients", name).with_suffix(".key_secret"))
    for role, names in zip(ROLES, (operators, readers), strict=True):
        for name in names:
            files.append(path := folder / role / f"{name}.token")
            if not path.exists():
                _private(path).write_text(secrets.token_urlsafe(24))
    return files


def public_key(path: Path) -> bytes:
    return _certificate(path)[0]


def secret_key(path: Path) -> bytes:
    if not (secret := _certificate(path)[1]):
        raise BadInput(f"{path}: holds no secret key; give the .key_secret file")
    return secret


def _certificate(path: Path) -> tuple[bytes, bytes | None]:
    try:
        public, secret = zmq.auth.load_certificate(path)
    except (OSError, ValueError, IndexError) as error:
        raise BadInput(f"{path}: missing or not a key; `crashcast keys` makes them") from error
    if any(len(key) != 40 for key in (public, secret or public)):
        raise BadInput(f"{path}: a damaged key")
    return public, secret


def _pair(folder: Path, name: str) -> Path:
    if not (public := folder / f"{name}.key").exists():
        _private(public.with_suffix(".key_secret"))
        zmq.auth.create_certificates(folder, name)
    return public


def _private(path: Path) -> Path:
    path.parent.mkdir(exist_ok=True)
    path.touch(mode=0o600)
    return path
