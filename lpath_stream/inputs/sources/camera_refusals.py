"""Finds out why a camera's connection failed, which FFmpeg doesn't tell. It sends no password."""

import re
import socket
import ssl
from contextlib import suppress
from urllib.parse import urlsplit

from lpath_stream.errors import UsageError

PORTS = {"rtsp": 554, "rtsps": 322}
TIMEOUT_SECONDS = 5


def check_certificate(address: str) -> None:
    if not address.startswith("rtsps:"):
        return
    try:
        _connect(address).close()
    except ssl.SSLCertVerificationError as error:
        raise UsageError(
            f"The camera's certificate is not trusted ({error.verify_message.partition(',')[0]}). Set SSL_CERT_FILE to "
            "the certificate of its authority, or to its own, and use a host name that it lists."
        ) from None
    except (OSError, ValueError):  # it is down
        return


def login_refusal(address: str) -> UsageError:
    offers: list[str] = []
    with suppress(OSError, ValueError), _connect(address) as camera:
        url = urlsplit(address)
        camera.sendall(f"DESCRIBE {url._replace(netloc=url.netloc.rpartition('@')[2]).geturl()} RTSP/1.0\r\n".encode())
        camera.sendall(b"CSeq: 1\r\n\r\n")
        offers = re.findall(r"(?im)^WWW-Authenticate:(.*)$", camera.recv(2**14).decode(errors="replace"))
    if offers and all(re.search(r'(?i)algorithm="?SHA', offer) for offer in offers):
        return UsageError("The camera offers only Digest logins with SHA, which FFmpeg lacks. Set it to allow MD5.")
    return UsageError("The camera refused the user or the password. Check them: rtsp://USER:PASSWORD@HOST/PATH.")


def _connect(address: str) -> socket.socket:
    url = urlsplit(address)
    plain = socket.create_connection((url.hostname, url.port or PORTS[url.scheme]), TIMEOUT_SECONDS)
    return (
        plain if url.scheme == "rtsp" else ssl.create_default_context().wrap_socket(plain, server_hostname=url.hostname)
    )
