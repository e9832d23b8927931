"""A topic on a test broker, with the operations of its producers and its administrator."""

import json
import uuid
from contextlib import closing

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic


class Topic:
    def __init__(self, brokers, partitions=2, settings=None):
        """`name` is also the name of the topic's consumer group."""
        self.name = f"events-{uuid.uuid4().hex[:8]}"
        self.brokers = brokers
        self._partition_count = partitions
        self._settings = {"bootstrap.servers": brokers, "log_level": 0} | (settings or {})
        self._admin = AdminClient(self._settings)
        self._create_topic()
        self.sent = 0

    def send_records(self, *bodies, **options):
        """Produce `bodies`, and return once the broker has acknowledged them."""
        for body in bodies:
            self.producer.produce(self.name, json.dumps(body) if isinstance(body, dict | list) else body, **options)
        assert self.producer.flush(60) == 0
        self.sent += len(bodies)

    def send_transaction(self, *bodies, commit):
        producer = Producer(self._settings | {"transactional.id": self.name})
        producer.init_transactions(60)
        producer.begin_transaction()
        for body in bodies:
            producer.produce(self.name, json.dumps(body), partition=0)
        assert producer.flush(60) == 0
        (producer.commit_transaction if commit else producer.abort_transaction)(60)

    def delete_messages(self, before_offset):
        """Advance partition 0's log start offset, as retention does."""
        [deletion] = self._admin.delete_records([TopicPartition(self.name, 0, before_offset)]).values()
        deletion.result()

    def delete_group_offsets(self):
        """Remove the group's offsets, as `offsets.retention.minutes` does."""
        self._admin.delete_consumer_groups([self.name])[self.name].result()

    def recreate_topic(self):
        self._admin.delete_topics([self.name])[self.name].result()
        self._create_topic()

    def _create_topic(self):
        self._admin.create_topics([NewTopic(self.name, self._partition_count)])[self.name].result()
        self.producer = Producer(self._settings | {"enable.idempotence": True})

    def create_group_member(self):
        """Return a context manager for another consumer in the group, which commits no offsets."""
        return closing(Consumer(self._settings | {"group.id": self.name, "enable.auto.commit": False}))

    def get_committed_count(self):
        """Return the sum of the group's committed offsets over all partitions."""
        with self._open_group_consumer() as consumer:
            return sum(
                max(position.offset, 0) for position in consumer.committed(self._get_start_offsets(), timeout=60)
            )

    def rewind_offsets(self):
        """Reset the group's offsets to 0."""
        with self._open_group_consumer() as consumer:
            consumer.commit(offsets=self._get_start_offsets(), asynchronous=False)

    def _get_start_offsets(self):
        return [TopicPartition(self.name, partition, 0) for partition in range(self._partition_count)]

    def _open_group_consumer(self):
        return closing(Consumer(self._settings | {"group.id": self.name}))
