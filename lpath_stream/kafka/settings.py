"""The settings for reaching Kafka."""

import re
from typing import Any

from lpath_stream.settings import parsers as kind
from lpath_stream.settings.options import Option, in_section, secret
from lpath_stream.settings.parsers import Choice

PROTOCOL_NAMES = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM")


def extensions(value: Any) -> tuple[str, ...]:
    """Parses SASL extensions, in the form that RFC 7628 allows."""
    pairs = kind.names(value)
    if not all(re.fullmatch(r"(?!auth=)[A-Za-z]+=[ -~]+", pair) for pair in pairs):
        raise ValueError("pairs such as logicalCluster=lkc-1,identityPoolId=pool-1")
    return pairs


CONNECTION = (
    Option("bootstrap_servers", kind.addresses, "HOST:PORT", "Kafka brokers", "127.0.0.1:9092"),
    *in_section(
        "TLS and SASL",
        Option(
            "security_protocol", Choice(PROTOCOL_NAMES), "NAME", "left out, the safest that fits the other settings"
        ),
        Option("ssl_cafile", kind.path, "PEM", "the brokers' certificate authority (default: the system's)"),
        Option("ssl_certfile", kind.path, "PEM", "this client's certificate, for mutual TLS"),
        Option("ssl_keyfile", kind.path, "PEM", "its key, unless the certificate's file has it"),
        *secret("ssl_password", "the key's password"),
        Option("sasl_mechanism", Choice(MECHANISMS), "NAME", "how to log in"),
        Option("sasl_username", kind.text, "NAME", "the user, or OAuth's client id"),
        *secret("sasl_password", "the password, or OAuth's client secret"),
        Option("oauth_token_file", kind.path, "FILE", "holds a token that something else keeps fresh"),
        Option("oauth_token_url", kind.url, "URL", "get tokens here, with the client id and secret"),
        Option("oauth_scope", kind.text, "SCOPE", "the scope to ask for"),
        Option("oauth_extensions", extensions, "KEY=VALUE,...", "SASL extensions to send with the token"),
    ),
)
