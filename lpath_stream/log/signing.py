"""Ed25519 keys, as the PEM files that OpenSSL also reads and writes."""

import hashlib
import os
from datetime import UTC, datetime
from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from lpath_stream.common.machine import now_ms
from lpath_stream.errors import UsageError
from lpath_stream.log.messages import to_milliseconds
from lpath_stream.settings.parsers import moment

KEY_ID_BYTES, SIGNATURE_BYTES = 4, 64
MOST_FILE_BYTES = 2**14
ALWAYS = range(2**62)
DATE_LINES = ("Valid-From", "Valid-Until")  # before the PEM block, where OpenSSL passes over them
PEM = serialization.Encoding.PEM


class PublicKey:
    def __init__(self, key: Ed25519PublicKey, valid: range = ALWAYS) -> None:
        self._key, self.valid = key, valid
        self.id = hashlib.sha256(key.public_bytes_raw()).digest()[:KEY_ID_BYTES]

    def is_valid_at(self, time: int) -> bool:
        """Takes a time in ms. A negative one stands for none."""
        return time < 0 or time in self.valid

    def has_signed(self, message: bytes, signature: bytes) -> bool:
        try:
            self._key.verify(signature, message)
        except InvalidSignature:
            return False
        return True


class SigningKey:
    def __init__(self, key: Ed25519PrivateKey) -> None:
        self.sign = key.sign
        self.public = PublicKey(key.public_key())
        self.id = self.public.id


def load_signing_key(path: str | os.PathLike[str]) -> SigningKey:
    content = _read(path)
    if b"PUBLIC KEY" in content:
        raise UsageError(f"{str(path)!r} is a public key. Give the worker the private one, whose name has no .pub.")
    try:
        key = serialization.load_pem_private_key(content, None)
    except TypeError as error:
        raise UsageError(f"{str(path)!r} needs a password. Remove it: openssl pkey -in OLD -out NEW") from error
    except (ValueError, UnsupportedAlgorithm) as error:
        raise _no_key(path, "private") from error
    if not isinstance(key, Ed25519PrivateKey):
        raise _no_key(path, "private")
    if now_ms() not in _dates_in(content, path):
        raise UsageError(
            f"The key {str(path)!r} is not valid today, by its first lines. `lpath-stream keygen` makes another."
        )
    return SigningKey(key)


def load_public_key(path: str | os.PathLike[str]) -> PublicKey:
    content = _read(path)
    if b"PRIVATE KEY" in content:
        raise UsageError(f"{str(path)!r} is a private key, which only workers should have. Give its .pub file.")
    try:
        key = serialization.load_pem_public_key(content)
    except (ValueError, UnsupportedAlgorithm) as error:
        raise _no_key(path, "public") from error
    if not isinstance(key, Ed25519PublicKey):
        raise _no_key(path, "public")
    return PublicKey(key, _dates_in(content, path))


def make_keys(private: Path, since: datetime | None = None, until: datetime | None = None) -> tuple[Path, PublicKey]:
    """Writes a new private key, and its public key beside it."""
    public, key = private.with_name(private.name + ".pub"), Ed25519PrivateKey.generate()
    if taken := [path for path in (private, public) if os.path.lexists(path)]:
        raise UsageError(f"{str(taken[0])!r} exists, and a log may depend on it. Choose another name.")
    if until and until <= (since or datetime.now(UTC)):
        raise UsageError("--valid-until must be later than --valid-from, and than now.")
    lines = (f"{name}: {time.isoformat()}\n" for name, time in zip(DATE_LINES, (since, until), strict=True) if time)
    dates = "".join(lines).encode()
    secret = dates + key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    try:
        private.parent.mkdir(parents=True, exist_ok=True)
        private.touch(0o600, exist_ok=False)
        private.write_bytes(secret)
        public.write_bytes(dates + key.public_key().public_bytes(PEM, serialization.PublicFormat.SubjectPublicKeyInfo))
    except OSError as error:
        raise UsageError(
            f"The key {str(private)!r} can't be written: {error.strerror}. Choose another place."
        ) from error
    return public, PublicKey(key.public_key())


def _dates_in(content: bytes, path: str | os.PathLike[str]) -> range:
    ends = [ALWAYS.start, ALWAYS.stop]
    for line in content.decode("utf-8-sig", "replace").splitlines():
        name, has_value, value = line.strip().partition(":")
        if has_value and name.lower().startswith("valid"):  # a slip must not leave a leaked key trusted
            try:
                ends[[one.lower() for one in DATE_LINES].index(name.strip().lower())] = to_milliseconds(
                    moment(value.strip())
                )
            except ValueError as error:
                raise UsageError(
                    f"{str(path)!r} has the line {line!r}. Write it as Valid-Until: 2026-03-01."
                ) from error
    return range(*ends)


def _read(path: str | os.PathLike[str]) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return file.read(MOST_FILE_BYTES)
    except OSError as error:
        raise UsageError(
            f"The key {str(path)!r} can't be read: {error.strerror}. `lpath-stream keygen` makes a pair."
        ) from error


def _no_key(path: str | os.PathLike[str], kind: str) -> UsageError:
    return UsageError(f"{str(path)!r} is no {kind} Ed25519 key in PEM format. `lpath-stream keygen` makes a pair.")
