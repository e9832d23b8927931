"""A Kafka topic of JSON messages. An offset is stored only once Neo4j has committed what came before it."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from graphrec.domain.schema import TableName
from graphrec.errors import InputError
from graphrec.ingest.loader import Loader
from graphrec.ingest.sync.source import (
    ColumnArguments,
    SyncContext,
    SyncSteps,
    build_source_name,
    read_secret,
    read_stripped_lines,
    require_extra,
)

_VARIABLE_PREFIX = "GRAPHREC_KAFKA_"
_DEFAULTS = {
    "client.id": "graphrec",
    "auto.commit.interval.ms": "1000",
    "fetch.wait.max.ms": "100",
    "fetch.queue.backoff.ms": "50",
    "log_level": "0",
}
_FIXED = {
    "enable.auto.offset.store": "false",
    "enable.auto.commit": "true",  # of the offsets that were stored, and no others
    "enable.partition.eof": "true",
}
# With group.protocol=consumer these are the broker's settings, and the client refuses them.
_CLASSIC_DEFAULTS = {"session.timeout.ms": "10000"}  # how long a killed consumer's partitions stay idle
_CLASSIC_FIXED = {"partition.assignment.strategy": "range"}


@dataclass(frozen=True)
class KafkaTopic(ColumnArguments):
    """A Kafka topic of JSON messages, read as a member of the consumer group `group`."""

    topic: str
    brokers: str | None = None
    loader: str | Path | None = None
    into: TableName | None = None
    """The table of native messages; events unless set."""
    group: str = "graphrec"
    config: str | Path | None = None
    """A file of librdkafka's settings, as `name=value` lines. GRAPHREC_KAFKA_SASL_PASSWORD and the like add to it."""

    unit: ClassVar[str] = "messages"

    @property
    def name(self) -> str:
        """The key under which the cursors are stored."""
        return build_source_name("kafka", f"{self.group}/{self.topic}", self.loader, self.into)

    def iter_steps(self, context: SyncContext) -> SyncSteps:
        """Consume the topic and load its messages, indefinitely."""
        require_extra("kafka", "confluent_kafka")
        from graphrec.ingest.sync.kafka.consumer import consume_topic

        options = self.build_options(self.into)
        return consume_topic(self.topic, self._build_settings(), Loader.from_name(self.loader), options, context)

    def _build_settings(self) -> dict[str, str]:
        user_settings = (_read_settings_file(self.config) if self.config else {}) | _read_environment_settings()
        if self.brokers:
            user_settings["bootstrap.servers"] = self.brokers
        if "bootstrap.servers" not in user_settings:
            raise InputError("Name the brokers, as in --brokers host:9092.")
        is_classic = user_settings.get("group.protocol") != "consumer"
        fixed = _FIXED | (_CLASSIC_FIXED if is_classic else {}) | {"group.id": self.group}
        for name, value in fixed.items():
            if user_settings.get(name, value) != value:
                hint = "Use --group." if name == "group.id" else "Remove it."
                raise InputError(f"The Kafka setting {name} cannot be overridden. {hint}")
        return _DEFAULTS | (_CLASSIC_DEFAULTS if is_classic else {}) | user_settings | fixed


def _read_settings_file(path: str | Path) -> dict[str, str]:
    settings = {}
    for line_number, line in enumerate(read_stripped_lines(path), 1):
        name, equals, value = line.partition("=")
        if line and not line.startswith("#"):
            if not equals:
                raise InputError(f"{path}:{line_number} should be a setting, such as sasl.mechanism=PLAIN.")
            settings[name.strip()] = value.strip()
    return settings


def _read_environment_settings() -> dict[str, str]:
    variables = {name.removesuffix("_FILE") for name in os.environ if name.startswith(_VARIABLE_PREFIX)}
    return {
        name.removeprefix(_VARIABLE_PREFIX).lower().replace("_", "."): value
        for name in variables
        if (value := read_secret(name))
    }
