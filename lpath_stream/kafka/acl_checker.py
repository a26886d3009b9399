"""Checks this user's ACLs without changing the cluster, through kafka-python's private attributes.

Asking for a coordinator would create Kafka's own topics on a new cluster, so nothing here does.
"""

import uuid
from contextlib import suppress
from typing import Any

from kafka import errors
from kafka.admin import ConfigResource, ConfigResourceType
from kafka.protocol.consumer import HeartbeatRequest
from kafka.protocol.producer import EndTxnRequest

from lpath_stream.errors import LPathError
from lpath_stream.kafka.failures import translate_errors
from lpath_stream.kafka.topic_admin import TopicAdmin


class AclChecker(TopicAdmin):
    @translate_errors()
    def rights_on(self, topic: str) -> set[str] | None:
        """Returns the operations allowed on a topic, such as READ and WRITE.

        The topic need not exist. The result is None if the broker doesn't report them.
        """
        (found,) = self._client.describe_topics([topic])
        if found["error_code"] == errors.TopicAuthorizationFailedError.errno:
            return set()
        return set(found.get("authorized_operations") or ()) or None

    def require_rights(self, topic: str, needed: set[str]) -> None:
        if (rights := self.rights_on(topic)) is not None and (missing := needed - rights):
            words = " and ".join(sorted(right.title() for right in missing))
            raise LPathError(f"Kafka denies {words} on the topic {topic!r}. Ask for an ACL that allows it.")

    @translate_errors()
    def check_creation(self, topic: str, partitions: int, configs: dict[str, str]) -> None:
        self._create(topic, partitions, configs, validate_only=True)

    def may_join(self, group: str) -> bool:
        """Tests the group's ACL with a heartbeat from a member that doesn't exist. A broker checks the ACL first."""
        heartbeat = HeartbeatRequest(group_id=group, generation_id=-1, member_id=f"doctor-{uuid.uuid4().hex}")
        return self._answer_to(heartbeat) is not errors.GroupAuthorizationFailedError

    def may_transact_as(self, prefix: str) -> bool:
        """Tests the transactional id's ACL by aborting a transaction under an unused id."""
        name = prefix + uuid.uuid4().hex
        abort = EndTxnRequest(transactional_id=name, producer_id=-1, producer_epoch=-1, committed=False, max_version=3)
        return self._answer_to(abort) is not errors.TransactionalIdAuthorizationFailedError

    @translate_errors()
    def has_group(self, group: str) -> bool:
        return any(found["group_id"] == group for found in self._client.list_groups())

    def broker_configs(self) -> dict[str, str]:
        """Returns one broker's configs, or none if this user may not describe them."""
        with suppress(errors.KafkaError, KeyError):
            broker = str(self._client.describe_cluster()["controller_id"])
            found = self._client.describe_configs([ConfigResource(ConfigResourceType.BROKER, broker)], False, "all")
            return {name: config["value"] for name, config in found["broker"][broker].items()}
        return {}

    @translate_errors()
    def _answer_to(self, request: Any) -> Any:
        async def send() -> Any:
            return await self._client._manager.send(request)

        return errors.for_code(self._client._manager.run(send).error_code)
