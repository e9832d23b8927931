"""Consuming a Kafka topic: group membership, polling, and translation of the client's errors."""

import re
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import NamedTuple

import confluent_kafka as kafka
from confluent_kafka import KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient

from graphrec.errors import GraphrecError, InputError, UnavailableError
from graphrec.ingest.column_options import ColumnOptions
from graphrec.ingest.in_memory import Message
from graphrec.ingest.loader import Loader
from graphrec.ingest.report import LoadReport
from graphrec.ingest.sync.kafka.offsets import TopicOffsets
from graphrec.ingest.sync.source import SyncContext, SyncStep, SyncSteps
from graphrec.learning.parallel import map_inputs

_MAX_POLL_MESSAGES = 10_000
_POLL_SECONDS = 0.05
"""How long a poll waits to fill a batch. While one batch is written, the client prefetches the next."""
_TIMEOUT_SECONDS = 5
_UNASSIGNED_CHECK_SECONDS = 2.0
_RESET_TO_END = ("latest", "largest", "end")
_SCHEMA_REGISTRY_PREFIX = re.compile(rb"(?:\x00.{4}|\x01.{16})(?=\s*[{\[])", re.DOTALL)
"""A version byte and a 4-byte schema id or a 16-byte schema GUID, in front of JSON."""
_PERMANENT_ERROR_CODES = (
    KafkaError._AUTHENTICATION,
    KafkaError._SSL,
    KafkaError._INVALID_ARG,
    KafkaError.SASL_AUTHENTICATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.TOPIC_EXCEPTION,
    KafkaError.INVALID_GROUP_ID,
    KafkaError.INVALID_SESSION_TIMEOUT,
    KafkaError.INCONSISTENT_GROUP_PROTOCOL,
    KafkaError.FENCED_INSTANCE_ID,
)


class _PollResult(NamedTuple):
    messages: list[kafka.Message]
    next_offsets: dict[int, int]
    """By partition, the offset after the messages and after any transaction markers or aborted messages behind them."""
    caught_up: bool
    """Whether the end of every partition had been reached."""


def consume_topic(
    topic: str, settings: dict[str, str], loader: Loader, options: ColumnOptions, context: SyncContext
) -> SyncSteps:
    """Load the messages of `topic`, and yield a step for each poll, indefinitely.

    Events are validated while the previous poll is written. For other tables the last row wins, so polls load in
    sequence.
    """

    def load_poll(poll: _PollResult) -> tuple[_PollResult, LoadReport]:
        return poll, context.load_records(_iter_messages(poll.messages), topic, loader, options=options)

    only_events = list(loader.selects or [options.table or "events"]) == ["events"]
    try:
        with closing(_GroupMember(topic, settings, context)) as member:
            member.join_group()
            results = map_inputs(load_poll, iter(member.poll_messages, None), thread_count=2 if only_events else 1)
            with closing(results):
                for poll, report in results:
                    member.store_offsets(poll.next_offsets)
                    yield SyncStep(member.compute_lag(), report, poll.caught_up)
    except KafkaException as error:
        raise _translate_error(error.args[0]) from None
    raise UnavailableError(f"Kafka no longer has the next offset of {topic}. The consumer must rejoin its group.")


class _GroupMember:
    """One member of the consumer group."""

    def __init__(self, topic: str, settings: dict[str, str], context: SyncContext) -> None:
        self._topic = topic
        self._settings = settings
        self._starts_at_end = settings.get("auto.offset.reset") in _RESET_TO_END and not context.from_start
        self._errors: list[KafkaError] = []
        self._partitions: set[int] = set()
        self._next_offsets: dict[int, int] = {}
        """The next offset of each assigned partition."""
        self._target_offsets: dict[int, int] = {}
        """The offset that each partition must reach, in this member or another, for the source to have caught up."""
        self._unassigned_lags: dict[int, int] = {}
        self._next_unassigned_check = 0.0
        self._is_out_of_range = False
        # A reset by the client would skip messages unnoticed, so `TopicOffsets` chooses every start offset.
        self._consumer = kafka.Consumer({**settings, "auto.offset.reset": "error", "error_cb": self._errors.append})
        self._offsets = TopicOffsets(self._consumer, topic, context.node, _TIMEOUT_SECONDS)

    def close(self) -> None:
        self._consumer.close()

    def join_group(self) -> None:
        try:
            metadata = self._consumer.list_topics(self._topic, timeout=_TIMEOUT_SECONDS).topics[self._topic]
        except KafkaException:
            self._consumer.poll(0)  # runs the error callback, which appends the cause to `_errors`
            self._raise_client_errors()
            raise
        if metadata.error:
            raise _translate_error(metadata.error)
        self._partitions = set(metadata.partitions)
        self._offsets.initialize_cursors(self._fetch_topic_id(), self._partitions, self._starts_at_end)
        self._target_offsets = {entry.partition: entry.end for entry in self._offsets.fetch_positions(self._partitions)}
        self._next_unassigned_check = time.monotonic() + _UNASSIGNED_CHECK_SECONDS
        self._consumer.subscribe([self._topic], on_assign=self._assign_partitions, on_revoke=self._revoke_partitions)

    def poll_messages(self) -> _PollResult | None:
        """Return the next messages, or None once an offset was out of range and all earlier ones were returned."""
        if self._is_out_of_range:
            return None
        messages = []
        next_offsets = {}
        for message in self._consumer.consume(_MAX_POLL_MESSAGES, _POLL_SECONDS):
            partition, offset = message.partition() or 0, message.offset() or 0
            if (error := message.error()) is None:
                messages.append(message)
                next_offsets[partition] = offset + 1
            elif error.code() == KafkaError._PARTITION_EOF:
                next_offsets[partition] = offset
                self._target_offsets.pop(partition, None)
            elif error.code() == KafkaError._AUTO_OFFSET_RESET:
                self._is_out_of_range = True
            else:
                raise _translate_error(error)
        self._raise_client_errors()
        self._check_unassigned_partitions()
        return _PollResult(messages, next_offsets, not self._target_offsets and not self._is_out_of_range)

    def store_offsets(self, next_offsets: dict[int, int]) -> None:
        """Move the graph's cursors and the group's offsets, once Neo4j has committed the messages before them."""
        for partition, offset in next_offsets.items():
            if partition in self._next_offsets:  # otherwise its new member rereads these events
                self._next_offsets[partition] = offset
                self._offsets.move_cursor(partition, offset)
                with suppress(KafkaException):
                    self._consumer.store_offsets(offsets=[TopicPartition(self._topic, partition, offset)])

    def compute_lag(self) -> int | None:
        """Return the unread message count of the whole topic, across all members, or None if it is unknown."""
        lag = sum(lag for partition, lag in self._unassigned_lags.items() if partition not in self._next_offsets)
        for partition, offset in self._next_offsets.items():
            _, end = self._consumer.get_watermark_offsets(TopicPartition(self._topic, partition), cached=True)
            lag += max(end - offset, 0)
        return lag if lag or not self._target_offsets else None

    def _fetch_topic_id(self) -> str:
        admin = AdminClient(dict(self._settings))
        descriptions = admin.describe_topics(TopicCollection([self._topic]), request_timeout=_TIMEOUT_SECONDS)
        return str(descriptions[self._topic].result().topic_id)

    def _check_unassigned_partitions(self) -> None:
        """With group.protocol=consumer, a partition may be assigned after the others, or stay with a dead member."""
        if time.monotonic() < self._next_unassigned_check:
            return
        positions = self._offsets.fetch_positions(self._partitions - self._next_offsets.keys())
        self._unassigned_lags = {entry.partition: entry.end - entry.start for entry in positions}
        for entry in positions:
            if entry.start >= self._target_offsets.get(entry.partition, 0) and not entry.lost_count:
                self._target_offsets.pop(entry.partition, None)
        self._next_unassigned_check = time.monotonic() + _UNASSIGNED_CHECK_SECONDS

    def _assign_partitions(self, consumer: kafka.Consumer, partitions: list[TopicPartition]) -> None:
        starts = []
        for position in self._offsets.fetch_positions([entry.partition for entry in partitions]):
            self._offsets.start_partition(position)
            self._partitions.add(position.partition)
            self._next_offsets[position.partition] = position.start
            self._target_offsets[position.partition] = position.end
            starts.append(TopicPartition(self._topic, position.partition, position.start))
        if self._settings.get("group.protocol") == "consumer":
            consumer.incremental_assign(starts)
        else:
            consumer.assign(starts)

    def _revoke_partitions(self, _: kafka.Consumer, partitions: list[TopicPartition]) -> None:
        for entry in partitions:
            self._next_offsets.pop(entry.partition, None)

    def _raise_client_errors(self) -> None:
        """Raise for a permanent error, or if all brokers are down. The client reconnects a single connection itself."""
        errors = self._errors.copy()
        self._errors.clear()
        for error in errors:
            if _is_permanent_error(error):
                raise _translate_error(error)
        if any(error.code() == KafkaError._ALL_BROKERS_DOWN or error.fatal() for error in errors):
            raise _translate_error(errors[0])


def _iter_messages(messages: list[kafka.Message]) -> Iterator[Message]:
    """Yield the messages without any schema registry prefix, skipping tombstones, which have no value."""
    for message in messages:
        if body := message.value():
            if prefix := _SCHEMA_REGISTRY_PREFIX.match(body):
                body = body[prefix.end() :]
            milliseconds = message.timestamp()[1]
            timestamp = milliseconds * 1000 if milliseconds > 0 else None
            yield Message(body, message.offset() or 0, timestamp, f"/{message.partition()}")


def _is_permanent_error(error: KafkaError) -> bool:
    """Return True if retrying cannot help, as opposed to a broker disconnecting during a handshake.

    librdkafka uses the same codes for both, and `_FATAL` for every fatal error, so only the message tells them apart.
    """
    was_disconnected = any(
        phrase in error.str().lower() for phrase in ("disconnected", "transport", "timed out", "reset by peer")
    )
    is_fatal = error.fatal() or error.code() == KafkaError._FATAL
    is_unsupported = is_fatal and "support" in error.str().lower()  # the group protocol, or the assignor
    return (error.code() in _PERMANENT_ERROR_CODES or is_unsupported) and not was_disconnected


def _translate_error(error: KafkaError) -> GraphrecError:
    if error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
        return InputError("The brokers have no such topic. Check its name, or create it first.")
    if _is_permanent_error(error):
        return InputError(f"Kafka refused: {error.str()}. Check --config and the GRAPHREC_KAFKA_ variables.")
    return UnavailableError(f"Kafka is unavailable: {error.str()}")
