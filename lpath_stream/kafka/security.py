"""Configures a client's TLS and SASL authentication."""

import json
import re
import ssl
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus, urlencode

from kafka.net.sasl.oauth import AbstractTokenProvider

from lpath_stream.common import web
from lpath_stream.errors import LPathError, UsageError
from lpath_stream.settings.options import read_secret

RENEW_AT = 0.75  # of a token's life


@dataclass(frozen=True)
class Security:
    """Holds the TLS and SASL settings, each in the field of the same name."""

    security_protocol: str | None = None
    ssl_cafile: Path | None = None
    ssl_certfile: Path | None = None
    ssl_keyfile: Path | None = None
    ssl_password: str | None = field(default=None, repr=False)
    sasl_mechanism: str | None = None
    sasl_username: str | None = None
    sasl_password: str | None = field(default=None, repr=False)
    oauth_token_file: Path | None = None
    oauth_token_url: str | None = field(default=None, repr=False)
    oauth_scope: str | None = None
    oauth_extensions: tuple[str, ...] | None = None

    @property
    def protocol(self) -> str:
        """Returns the security protocol that was set, or else the safest one that fits the other settings."""
        if self.security_protocol:
            return self.security_protocol
        if self._has_sasl:
            return "SASL_SSL"
        return "SSL" if self._has_tls else "PLAINTEXT"

    def client_settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = {"security_protocol": self.protocol}
        if self.oauth_extensions and self.sasl_mechanism != "OAUTHBEARER":
            raise UsageError("--oauth-extensions needs --sasl-mechanism OAUTHBEARER.")
        for layer, given, make in (("SSL", self._has_tls, self._tls), ("SASL", self._has_sasl, self._sasl)):
            if layer in self.protocol:
                settings |= make()
            elif given:
                raise UsageError(
                    f"--security-protocol {self.protocol} would ignore the --{layer.lower()}-* settings. "
                    "Leave it out, or leave them out."
                )
        return settings

    def without_secrets(self, text: str) -> str:
        """Redacts the password and the token, since a broker's error may quote them in whole or in part."""
        token = self._tokens.latest if "_tokens" in vars(self) else ""
        for secret in filter(None, (self.sasl_password, token, *re.findall(r"[^.]{8,}", token))):
            text = text.replace(secret, "***")
        return text

    @cached_property
    def _tokens(self) -> "_Tokens":
        source = _TokenFile(self.oauth_token_file) if self.oauth_token_file else _TokenServer(self)
        return _Tokens(source.token, self.oauth_extensions or ())

    @property
    def _has_tls(self) -> bool:
        return bool(self.ssl_cafile or self.ssl_certfile or self.ssl_keyfile)

    @property
    def _has_sasl(self) -> bool:
        return bool(self.sasl_mechanism or self.sasl_username or self.oauth_token_file or self.oauth_token_url)

    def _tls(self) -> dict[str, Any]:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # checks the chain and the host name
        try:
            if self.ssl_cafile:
                context.load_verify_locations(self.ssl_cafile)
            else:
                context.load_default_certs()
        except OSError as error:
            raise UsageError(
                f"--ssl-cafile {str(self.ssl_cafile)!r} can't be used ({error.strerror}). Give certificates in PEM."
            ) from None
        if self.ssl_keyfile and not self.ssl_certfile:
            raise UsageError("--ssl-keyfile needs its certificate, as --ssl-certfile.")
        try:
            if self.ssl_certfile:  # with no password at all, OpenSSL would wait for one from the terminal
                context.load_cert_chain(self.ssl_certfile, self.ssl_keyfile, self.ssl_password or "")
        except OSError as error:
            raise UsageError(
                f"The client certificate {str(self.ssl_certfile)!r} can't be used ({error.strerror}). Give it and its "
                "own key (--ssl-keyfile) in PEM, and an encrypted key's password as LPATH_SSL_PASSWORD."
            ) from None
        return {"ssl_context": context}

    def _sasl(self) -> dict[str, Any]:
        settings: dict[str, Any] = {"sasl_mechanism": self.sasl_mechanism}
        if self.sasl_mechanism is None:
            raise UsageError("SASL needs --sasl-mechanism, such as SCRAM-SHA-512 or PLAIN.")
        if self.sasl_mechanism == "AWS_MSK_IAM":
            self._check_aws()
            return settings
        if self.sasl_mechanism == "OAUTHBEARER":
            if not (self.oauth_token_file or self.oauth_token_url):
                raise UsageError("OAUTHBEARER needs --oauth-token-file or --oauth-token-url.")
            self._tokens.token()  # a failure here is clearer than one inside the client
            return settings | {"sasl_oauth_token_provider": self._tokens}
        username, password = self.credentials()
        return settings | {"sasl_plain_username": username, "sasl_plain_password": password}

    def credentials(self) -> tuple[str, str]:
        if not (self.sasl_username and self.sasl_password):
            raise UsageError(
                f"{self.sasl_mechanism} needs --sasl-username, and LPATH_SASL_PASSWORD or --sasl-password-file."
            )
        return self.sasl_username, self.sasl_password

    def _check_aws(self) -> None:
        if self.protocol != "SASL_SSL":
            raise UsageError("AWS_MSK_IAM needs --security-protocol SASL_SSL.")
        session = import_module("botocore.session").Session()
        if not session.get_config_variable("region"):
            raise UsageError("AWS_MSK_IAM needs the cluster's region. Set AWS_DEFAULT_REGION.")
        if session.get_credentials() is None:
            raise UsageError("AWS_MSK_IAM found no AWS credentials. Give this process a role, or set AWS_PROFILE.")


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, get: Callable[[], str], extensions: tuple[str, ...]) -> None:
        self._get = get
        self._extensions = extensions
        self.latest = ""

    def token(self) -> str:
        self.latest = token = self._get()
        return token

    def extensions(self) -> dict[str, str]:
        return dict(pair.split("=", 1) for pair in self._extensions)


class _TokenFile:
    """Reads a token at each connection, since Kubernetes and others replace the file before the token expires."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def token(self) -> str:
        return read_secret(self._path, "--oauth-token-file")


class _TokenServer:
    """Gets and renews tokens with OAuth's client credentials grant."""

    def __init__(self, security: Security) -> None:
        self._url = str(security.oauth_token_url)
        self._headers = web.basic_authorization(*map(quote_plus, security.credentials()))
        scope = {"scope": security.oauth_scope} if security.oauth_scope else {}
        self._form = urlencode({"grant_type": "client_credentials", **scope}).encode()
        self._token, self._renew_at = "", 0.0

    def token(self) -> str:
        if time.time() >= self._renew_at:
            answer = web.request("token server", self._url, self._headers, self._form)
            try:
                grant = json.loads(answer)
                self._token = str(grant["access_token"])
                self._renew_at = time.time() + RENEW_AT * float(grant.get("expires_in", 0))
            except (ValueError, KeyError, TypeError):
                raise LPathError("What answers at --oauth-token-url gives no access token. Check the URL.") from None
        return self._token
