"""Translates kafka-python's exceptions and connection failures into this package's errors."""

from collections.abc import Iterator
from contextlib import contextmanager

from kafka import errors

from lpath_stream.errors import LPathError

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


class BrokerError(LPathError):
    """A request to Kafka failed. Unless it `is_permanent`, trying again may help."""

    def __init__(self, cause: object) -> None:
        super().__init__(f"Kafka failed: {cause}. Check the broker and the ACLs, and run this again.")
        self.cause, self.is_permanent = str(cause), isinstance(cause, PERMANENT)
        self.is_fenced = isinstance(cause, errors.CommitFailedError)  # the member has lost its partitions
        self.is_topic_denied = isinstance(cause, errors.TopicAuthorizationFailedError)


@contextmanager
def our_errors() -> Iterator[None]:
    try:
        yield
    except errors.KafkaError as error:
        raise BrokerError(error) from error
