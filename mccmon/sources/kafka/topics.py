"""Which partitions the sources have, and who leads each."""

import math
import re
import time
from collections.abc import Collection
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from kafka import errors
from kafka.protocol.metadata import MetadataRequest

from mccmon.base.errors import Failure, Unavailable
from mccmon.settings.source import SourceSettings
from mccmon.sources.batch import Stream
from mccmon.sources.kafka.network import SILENT, Address, Network, Refused
from mccmon.sources.kafka.records import Position

_TIMEOUT = 4
_INTERVAL = 3.0
# A pattern needs the list of every partition in the cluster, and a long list is asked for less often.
_INTERVAL_PER_PARTITION = 0.002
_HURRIED = 0.1
# Before this version, asking about a topic could create it. Event Hubs goes up to version 5.
_LEAST_VERSION = 4


def reads(source: SourceSettings, topic: str) -> bool:
    return bool(re.fullmatch(source.topic_pattern, topic)) if source.topic_pattern else source.topic == topic


def unreadable(topic: str, error: type[Exception]) -> str:
    """Why a broker will not give out a topic, with the remedy."""
    if error is errors.TopicAuthorizationFailedError:
        return f'mccmon may not read the topic "{topic}". Grant its user Read on that topic.'
    if error is errors.InvalidTopicError:
        return f'"{topic}" is not a topic name. Use letters, digits, ".", "_" and "-", or `topic_pattern`.'
    return f'Kafka answers {error.__name__} for the topic "{topic}". If that lasts, see the brokers\' logs.'


@dataclass(frozen=True, slots=True)
class Partition:
    topic_id: str | None
    """Tells a topic from an earlier one of the same name. None before Kafka 2.8."""
    cluster_id: str | None
    leader: Address | None
    leader_epoch: int

    @property
    def log_id(self) -> str | None:
        """What a position is marked with. Without topic ids, only another cluster can be told apart."""
        return self.topic_id or self.cluster_id

    def replaces(self, position: Position) -> bool:
        """Whether the position lies in another topic of the same name."""
        return bool(self.log_id) and position.topic_id not in (None, self.log_id, self.cluster_id)


@dataclass(frozen=True, slots=True)
class TopicLayout:
    """The sources' topics, as one broker saw them."""

    partitions: dict[Stream, Partition]
    topics: frozenset[str]
    withheld: dict[str, str]
    """Topics that may well exist but cannot be read, each with the reason."""

    def absence(self, source: SourceSettings) -> str | None:
        """What to tell the user if a source has no topic."""
        if any(reads(source, topic) for topic in self.topics):
            return None
        if source.topic_pattern:
            return f'No topic matches "{source.topic_pattern}" as a whole. Check the pattern, or create one.'
        return f'The topic "{source.topic}" does not exist. Check the name, or create it.'


class Metadata:
    """Keeps `layout` up to date, with one broker's answers for as long as that broker gives any."""

    def __init__(self, network: Network, sources: Collection[SourceSettings]) -> None:
        self.layout: TopicLayout | None = None
        self.problem: str | None = None
        """Why no broker answers, once each has been tried."""
        self.broker = network.bootstrap[0]
        """The one to ask."""
        self._network = network
        self._sources = sources
        self._brokers = network.bootstrap
        self._failures: dict[Address, str] = {}
        self._reply: Future[Any] | None = None
        self._asked = -math.inf
        self._interval = _INTERVAL

    def refresh(self, hurry: bool = False) -> None:
        """Never waits. Raises Failure if the very first login is refused."""
        if self._reply and self._reply.done():
            reply, self._reply = self._reply, None
            try:
                self._learn(reply.result())
            except Unavailable as error:
                self._try_another_broker(error)
        age = time.monotonic() - self._asked
        if self._reply:
            if age > _TIMEOUT and not self.layout and not self.problem:
                self.problem = self.describe(SILENT)
        elif age >= self._interval * (_HURRIED if hurry or self._failures else 1):
            self._asked = time.monotonic()
            self._reply = self._network.start(self._network.ask(self.broker, self._request(), _TIMEOUT))

    def _request(self) -> Any:
        names = None
        if not any(source.topic_pattern for source in self._sources):
            names = [MetadataRequest.MetadataRequestTopic(name=source.topic) for source in self._sources]
        return MetadataRequest(topics=names, allow_auto_topic_creation=False, min_version=_LEAST_VERSION)

    def _learn(self, response: Any) -> None:
        nodes = {broker.node_id: Address(broker.host, broker.port) for broker in response.brokers}
        if not nodes:
            raise Unavailable("it knows of no brokers yet. Wait for it to start")
        partitions, withheld = {}, {}
        for topic in response.topics:
            error = errors.for_code(topic.error_code)
            if error is errors.UnknownTopicOrPartitionError or not self._wanted(topic):
                continue
            if error is not errors.NoError:
                withheld[topic.name] = unreadable(topic.name, error)
                continue
            topic_id = topic.topic_id.hex if topic.topic_id else None
            for each in topic.partitions:
                stream = Stream(topic.name, each.partition_index)
                leader, epoch = nodes.get(each.leader_id), each.leader_epoch
                partitions[stream] = Partition(
                    topic_id, response.cluster_id, leader, -1 if epoch is None else epoch
                )
        layout = TopicLayout(partitions, frozenset(stream.name for stream in partitions), withheld)
        if layout != self.layout:
            self.layout = layout
        self.problem, self._failures = None, {}
        self._brokers = list(dict.fromkeys([*self._network.bootstrap, *nodes.values(), self.broker]))
        listed = sum(len(topic.partitions) for topic in response.topics)
        self._interval = _INTERVAL + _INTERVAL_PER_PARTITION * listed

    def _wanted(self, topic: Any) -> bool:
        if topic.is_internal:
            return any(source.topic == topic.name for source in self._sources)
        return any(reads(source, topic.name) for source in self._sources)

    def _try_another_broker(self, error: Unavailable) -> None:
        if isinstance(error, Refused) and not self.layout:
            raise Failure(self.describe(str(error))) from None
        self._failures[self.broker] = str(error)
        if all(broker in self._failures for broker in self._brokers):
            self.problem = self.describe(self._failures[self._brokers[0]])
        self.broker = self._brokers[(self._brokers.index(self.broker) + 1) % len(self._brokers)]

    def describe(self, cause: str) -> str:
        return f"Cannot read from Kafka at {self._network.settings.bootstrap_servers}: {cause}."
