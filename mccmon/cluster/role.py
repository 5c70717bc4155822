"""Work that one member at a time does, in a thread of its own."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, closing

from kafka import errors

from mccmon.base.errors import Failure, Unavailable
from mccmon.cluster.inbox import Inbox
from mccmon.cluster.store import KafkaStore
from mccmon.cluster.topics import LARGEST_RECORD, InternalTopics, RecordsLost
from mccmon.daemon.logs import task_log
from mccmon.sources.kafka.network import in_its_own_words

_ROUND_SECONDS = 1.0
_FIRST_ROUND_SECONDS = 0.2
"""It takes several rounds to show a task after a start or a failover, so the first ones are short."""
_RETRY_SECONDS = 2.0
_TRIM_SECONDS = 60.0


def refusal(topics: InternalTopics, error: Exception) -> Failure | None:
    """The error as a `Failure`, if waiting cannot cure it."""
    if isinstance(error, errors.AuthorizationError):
        return Failure(f"Kafka refuses mccmon ({in_its_own_words(error)}). {topics.permissions}")
    if isinstance(error, errors.KafkaConfigurationError):
        return Failure(f"kafka: these settings do not suit a cluster ({error}).")
    if isinstance(error, errors.MessageSizeTooLargeError):
        return Failure(
            f'A record is too large for the topics "{topics.prefix}*" ({in_its_own_words(error)}). '
            "Set their max.message.bytes to "
            f"{LARGEST_RECORD}, or lower the task's `limits` on names."
        )
    return None


class Role(threading.Thread, ABC):
    def __init__(self, topics: InternalTopics, title: str, partition: int) -> None:
        super().__init__(name=title, daemon=True)
        self.error: Exception | None = None
        self.topics = topics
        self.heartbeat = time.monotonic()
        self.ready = False
        """Whether it has seen the whole task caught up."""
        self.log = task_log(topics.task)
        self.stopping = threading.Event()
        self.partition = partition
        """Of the state topic."""
        self._round_seconds = _FIRST_ROUND_SECONDS
        self._trim_due = time.monotonic() + _TRIM_SECONDS

    @abstractmethod
    def work(self, store: KafkaStore, stack: ExitStack) -> None:
        """Resume from the store, and work for as long as it `goes_on`."""

    def goes_on(self) -> bool:
        """Whether to take another turn. Asking is the sign of life."""
        self.heartbeat = time.monotonic()
        return not self.stopping.is_set()

    def round(self) -> Iterator[float]:
        """Yields the seconds that are left until the next commit. A role that is stopped commits at once."""
        ends = time.monotonic() + self._round_seconds
        self._round_seconds = min(1.3 * self._round_seconds, _ROUND_SECONDS)
        while (left := ends - time.monotonic()) > 0 and not self.stopping.is_set():
            yield left

    def run(self) -> None:
        while self.goes_on() and not self.error:
            try:
                self._resume()
            except (errors.KafkaError, Unavailable) as error:
                self.error = refusal(self.topics, error)
                # If another member has taken over, the group says so during this pause.
                if not self.error and not self.stopping.wait(_RETRY_SECONDS):
                    self.log.warning(
                        "Resuming %s from its checkpoint, after %s.", self.name, in_its_own_words(error)
                    )
            except Exception as error:
                self.error = error

    def _resume(self) -> None:
        with closing(KafkaStore(self.topics, self.partition, self.goes_on)) as store, ExitStack() as stack:
            try:
                self.work(store, stack)
            except RecordsLost:
                # To a member that was frozen, what its successor has counted and trimmed looks lost too.
                store.touch()
                raise

    def trim(self, inbox: Inbox) -> None:
        if time.monotonic() >= self._trim_due:
            self._trim_due = time.monotonic() + _TRIM_SECONDS
            inbox.trim()
