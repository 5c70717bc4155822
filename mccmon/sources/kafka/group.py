"""Shows checkpointed offsets in a consumer group, for lag tools. mccmon never joins it or resumes from it."""

import logging
import time
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any

from kafka import errors
from kafka.protocol.consumer import OffsetCommitRequest
from kafka.protocol.metadata import FindCoordinatorRequest

from mccmon.base.errors import Unavailable
from mccmon.sources.batch import Stream
from mccmon.sources.kafka.network import Address, Network

log = logging.getLogger(__name__)

_TIMEOUT = 10
_RETRY_PAUSE = 1
_LAST_WAIT = 2


class Group:
    def __init__(self, network: Network, name: str) -> None:
        self._network = network
        self._name = name
        self._offsets: Mapping[Stream, int] = {}
        self._answered: Mapping[Stream, int] = self._offsets
        """The last offsets that were stored, or refused for good."""
        self._commit: Future[None] | None = None
        self._coordinator: Address | None = None
        self._warned: set[type] = set()

    def commit(self, offsets: Mapping[Stream, int], broker: Address) -> None:
        """Never waits. Offsets that have not arrived yet give way to these."""
        self._offsets = offsets
        self.resume(broker)

    def resume(self, broker: Address) -> None:
        """Send the newest offsets, unless they have arrived or a commit is under way."""
        if self._is_behind and (not self._commit or self._commit.done()):
            self._commit = self._network.start(self._send(self._offsets, broker))

    def close(self, broker: Address) -> None:
        """Give the last checkpoint's offsets a moment to arrive."""
        deadline = time.monotonic() + _LAST_WAIT
        while self._is_behind and (left := deadline - time.monotonic()) > 0:
            self.resume(broker)
            self._network.wait(left)

    @property
    def _is_behind(self) -> bool:
        return bool(self._offsets) and self._offsets is not self._answered

    async def _send(self, offsets: Mapping[Stream, int], broker: Address) -> None:
        try:
            await self._ask(offsets, broker)
        except (Unavailable, errors.RetriableError):
            self._coordinator = None
            await self._network.sleep(_RETRY_PAUSE)
            return
        except errors.KafkaError as error:
            self._warn(type(error))
        self._answered = offsets

    async def _ask(self, offsets: Mapping[Stream, int], broker: Address) -> None:
        if not self._coordinator:
            request = FindCoordinatorRequest(key=self._name, key_type=0, max_version=3)
            found = await self._network.ask(broker, request, _TIMEOUT)
            if found.error_code:
                raise errors.for_code(found.error_code)()
            self._coordinator = Address(found.host, found.port)
        response = await self._network.ask(self._coordinator, self._request(offsets), _TIMEOUT)
        for topic in response.topics:
            for partition in topic.partitions:
                if partition.error_code:
                    raise errors.for_code(partition.error_code)()

    def _request(self, offsets: Mapping[Stream, int]) -> Any:
        topic = OffsetCommitRequest.OffsetCommitRequestTopic
        partitions = defaultdict(list)
        for stream, offset in offsets.items():
            partitions[stream.name].append(
                topic.OffsetCommitRequestPartition(
                    partition_index=stream.partition, committed_offset=offset, committed_metadata=""
                )
            )
        topics = [topic(name=name, partitions=each) for name, each in partitions.items()]
        return OffsetCommitRequest(group_id=self._name, member_id="", topics=topics, max_version=8)

    def _warn(self, error: type) -> None:
        if error not in self._warned:
            self._warned.add(error)
            log.warning(
                'Cannot commit offsets to the consumer group "%s" (%s). '
                "Counting goes on, but lag tools will not see it. "
                "Grant Read on that group, or set `kafka.group` to one that no consumer uses, or to none.",
                self._name,
                error.__name__,
            )
