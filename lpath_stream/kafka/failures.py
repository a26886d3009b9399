"""Translates kafka-python's exceptions and connection failures into this package's errors."""

from collections.abc import Iterator
from contextlib import contextmanager

from kafka import errors

from lpath_stream.common.wording import plain
from lpath_stream.errors import LPathError, UnreachableError
from lpath_stream.kafka.client_network import ConnectionFailure
from lpath_stream.kafka.security import Security

PERMANENT = (
    errors.AuthorizationError,
    errors.IncompatibleBrokerVersion,
    errors.UnsupportedVersionError,
    errors.MessageSizeTooLargeError,
    errors.RecordListTooLargeError,
    errors.InvalidRecordError,
    errors.InvalidTransactionTimeoutError,
    errors.InvalidSessionTimeoutError,
    errors.InconsistentGroupProtocolError,
)

# These say nothing about what was asked for.
PASSING = (
    errors.KafkaConnectionError,
    errors.KafkaTimeoutError,
    errors.NodeNotReadyError,
    errors.NotControllerError,
    errors.RequestTimedOutError,
    errors.ThrottlingQuotaExceededError,
)

NO_LISTENER_MESSAGES = ("unable to connect", "DNS Resolution", "Connection timed out", "ECONNREFUSED", "UNREACH")


class BrokerError(LPathError):
    """A request to Kafka failed. Unless it `is_permanent`, trying again may help."""

    def __init__(self, cause: object) -> None:
        super().__init__(f"Kafka failed: {cause}. Check the broker and the ACLs, and run this again.")
        self.cause = str(cause)
        self.is_permanent = isinstance(cause, PERMANENT)
        self.is_fenced = isinstance(cause, errors.CommitFailedError)  # the member has lost its partitions
        self.is_topic_denied = isinstance(cause, errors.TopicAuthorizationFailedError)


@contextmanager
def translate_errors() -> Iterator[None]:
    try:
        yield
    except errors.KafkaError as error:
        raise BrokerError(error) from error


def explain_failure(failure: ConnectionFailure, security: Security) -> LPathError:
    """Turns a failed connection into an error that gives the likely cause and the setting to check."""
    address, error = failure.address, failure.error
    if isinstance(error, errors.SaslAuthenticationFailedError):
        said = plain(security.without_secrets(str(error))).replace(f"{type(error).__name__}: ", "")
        may_need_extensions = security.sasl_mechanism == "OAUTHBEARER" and not security.oauth_extensions
        hint = " Confluent Cloud also needs --oauth-extensions." if may_need_extensions else ""
        user = f" of {security.sasl_username!r}" if security.sasl_username else ""
        return LPathError(
            f"The broker at {address} refused the credentials{user} ({said}). Check the user name, the password or "
            f"token, and that {security.sasl_mechanism} is their mechanism.{hint}"
        )
    if isinstance(error, errors.UnsupportedSaslMechanismError):
        offered = plain(", ".join(failure.mechanisms)) or "none"
        return LPathError(
            f"The broker at {address} doesn't offer {security.sasl_mechanism}. It offers {offered}. "
            "Check --sasl-mechanism."
        )
    if failure.is_refusal:
        cause = str(error).rpartition("verify failed: ")[2].partition(" (_ssl")[0].rstrip(".")
        return LPathError(
            f"The certificate of the broker at {address} is not trusted: {cause}. Give its authority as "
            "--ssl-cafile, and use a host name that the certificate lists."
        )
    if not failure.is_bootstrap:
        return UnreachableError(
            f"The cluster says that a broker is at {address}, but none answers there ({error}). Check that it is "
            "running, and that its advertised.listeners can be reached from here."
        )
    if any(words in str(error) for words in NO_LISTENER_MESSAGES):
        return UnreachableError(
            f"No Kafka broker answers at {address} ({error}). Check --bootstrap-servers, or start one: "
            "lpath-stream broker"
        )
    uses_tls = "SSL" in security.protocol
    certificate = ", and whether it wants another client certificate (--ssl-certfile)" if uses_tls else ""
    return UnreachableError(
        f"Something listens at {address}, but it would not talk Kafka over {security.protocol} ({error}). "
        f"Check the port, the listener's --security-protocol{certificate}."
    )
