import json
import threading
from dataclasses import replace

import pytest

from graphrec.errors import InputError
from graphrec.ingest import Counts
from graphrec.ingest.sync import KafkaTopic
from tests.support.homes import run_command, start_api
from tests.support.kafka import start_kafka_broker
from tests.support.sync_runner import dump_sync_nodes, fetch_event_values, read_rejected_rows, start_sync
from tests.support.topics import Topic

PASSWORD = "kafka-test-password"
SASL = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN", "sasl.username": "graphrec"}


@pytest.fixture(scope="module")
def brokers():
    with start_kafka_broker(("graphrec", PASSWORD)) as address:
        yield address


@pytest.fixture
def topic(brokers):
    return Topic(brokers, settings=SASL | {"sasl.password": PASSWORD})


@pytest.fixture
def source(topic, tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHREC_KAFKA_SASL_PASSWORD", PASSWORD)
    (config := tmp_path / "kafka.properties").write_text(
        "# SASL\n" + "".join(f"{name} = {value}\n" for name, value in SASL.items())
    )
    return KafkaTopic(topic.name, topic.brokers, group=topic.name, config=config)


def make_jump_event(value, player="ann"):
    return {"player": player, "type": "jump", "value": value}


def test_messages_load_once_with_their_own_time_and_bad_ones_are_rejected(engine, topic, source, query):
    topic.send_records(
        [make_jump_event(1), make_jump_event(1)],
        b"\xff not json",
        None,
        make_jump_event("bad"),
        partition=1,
        timestamp=1_700_000_000_000,
    )
    assert engine.sync.run(source, once=True) == Counts(new=2, rejected=2)
    assert fetch_event_values(query, "time") == [1_700_000_000_000_000] * 2
    assert f'"{topic.name}/1","3","value \'bad\'' in read_rejected_rows(engine)
    topic.send_records(make_jump_event(2), partition=0)
    assert (engine.sync.run(source, once=True), topic.get_committed_count()) == (Counts(new=1), 5)
    assert engine.sync.sources()[0].lag == 0


def test_messages_are_read_by_usual_names_and_column_options(engine, topic, source, query):
    topic.send_records({"who": "ann", "itemId": "lamp", "stars": 4})
    assert engine.sync.run(replace(source, map={"who": "player"}, set={"game": "moss"}), once=True) == Counts(new=1)
    assert query("MATCH (e:Event) RETURN e.player, e.type, e.game, e.prop") == [["ann", "review", "moss", "lamp"]]


def test_a_rewound_topic_adds_no_duplicate_and_restores_no_erased_player(engine, topic, source, query):
    topic.send_records(
        make_jump_event(1), make_jump_event(2, "gone"), make_jump_event("bad", "gone"), '{"player": "gone", '
    )
    engine.sync.run(source, once=True)
    engine.erase("gone")
    topic.rewind_offsets()
    assert engine.sync.run(source, once=True) == Counts(known=1, dropped=1, rejected=2)
    assert fetch_event_values(query) == [1] and "gone" not in read_rejected_rows(engine) + dump_sync_nodes(query)


def test_a_graph_that_is_behind_its_group_resumes_from_its_own_cursors(engine, topic, source, query):
    topic.send_records(make_jump_event(1), make_jump_event(2), make_jump_event(3), partition=0)
    engine.sync.run(source, once=True)
    query("MATCH (c:Cursor), (e:Event) WHERE e.value > 1 SET c.position = '1' DETACH DELETE e")
    assert engine.sync.run(source, once=True) == Counts(new=2)


@pytest.mark.parametrize("deleted_before", [4, 6])
def test_messages_deleted_before_they_were_read_are_counted_once(engine, topic, source, query, caplog, deleted_before):
    topic.send_records(make_jump_event(0), partition=0)
    engine.sync.run(source, once=True)
    topic.send_records(*map(make_jump_event, range(1, 6)), partition=0)
    topic.delete_messages(deleted_before)
    for _ in range(2):
        engine.sync.run(source, once=True)
    lost_count = deleted_before - 1
    assert fetch_event_values(query) == [0, *range(deleted_before, 6)]
    [error] = [record.getMessage() for record in caplog.records if record.levelname == "ERROR"]
    assert f"deleted {lost_count} messages of {topic.name}/0, at offsets 1 to {lost_count}" in error
    assert run_command(engine, "sync", "status", "--json")[0]["lost"] == lost_count
    with start_api(engine) as api:
        assert f'graphrec_sync_lost_messages_total{{source="{source.name}"}} {lost_count}.0' in api.get("/metrics").text


def test_messages_deleted_ahead_of_a_running_consumer_are_counted(engine, topic, source, graph, query, monkeypatch):
    for name in ("QUEUED_MIN_MESSAGES", "MAX_PARTITION_FETCH_BYTES"):  # prefetch one message at a time
        monkeypatch.setenv(f"GRAPHREC_KAFKA_{name}", "1")
    monkeypatch.setenv("GRAPHREC_KAFKA_AUTO_OFFSET_RESET", "latest")
    has_deleted = threading.Event()

    def send_and_delete(_transaction):
        """Holds the writers' lock, so the consumer falls behind."""
        if not has_deleted.is_set():
            for value in range(60):
                topic.send_records(make_jump_event(value), partition=0)
            topic.delete_messages(58)
            has_deleted.set()

    with start_sync(engine, source) as wait_until:
        wait_until(lambda: [status for status in engine.sync.sources() if status.lag == 0], "the consumer to catch up")
        graph.execute_write(send_and_delete)
        wait_until(lambda: fetch_event_values(query)[-2:] == [58, 59], "the last two messages to load")
    [status] = engine.sync.sources()
    assert status.lost > 0 and status.lost + len(fetch_event_values(query)) == 60


@pytest.mark.parametrize(("reset", "expected_values"), [("earliest", [1, 2, 3, 4]), ("latest", [2, 3, 4])])
def test_expired_group_offsets_resume_from_the_graph(engine, topic, source, query, monkeypatch, reset, expected_values):
    monkeypatch.setenv("GRAPHREC_KAFKA_AUTO_OFFSET_RESET", reset)
    topic.send_records(make_jump_event(1), partition=0)
    engine.sync.run(source, once=True)
    topic.send_records(make_jump_event(2), partition=0)
    engine.sync.run(source, once=True)
    topic.delete_group_offsets()
    topic.send_records(make_jump_event(3), partition=0)
    topic.send_records(make_jump_event(4), partition=1)
    assert (engine.sync.run(source, once=True), fetch_event_values(query)) == (Counts(new=2), expected_values)
    topic.delete_group_offsets()
    engine.sync.run(source, once=True, from_start=True)
    assert fetch_event_values(query) == [1, 2, 3, 4]


def test_a_recreated_topic_is_read_from_its_start(engine, topic, source, query):
    topic.send_records(make_jump_event(1), partition=0)
    engine.sync.run(source, once=True)
    topic.recreate_topic()
    topic.send_records(make_jump_event(2), make_jump_event(3), partition=0)
    engine.sync.run(source, once=True)
    assert fetch_event_values(query) == [1, 2, 3]


def test_transactions_load_only_committed_messages_and_leave_no_lag(engine, topic, source, query):
    topic.send_transaction(make_jump_event(1), make_jump_event(2), commit=True)
    topic.send_transaction(make_jump_event(3), commit=False)
    with start_sync(engine, source) as wait_until:
        wait_until(
            lambda: fetch_event_values(query) == [1, 2] and topic.get_committed_count() == 5,
            "3 messages and 2 transaction markers",
        )
    assert [(status.lag, status.lost) for status in engine.sync.sources()] == [(0, 0)]


def test_the_consumer_group_protocol_resumes_and_shares_partitions(engine, topic, source, query, monkeypatch):
    monkeypatch.setenv("GRAPHREC_KAFKA_GROUP_PROTOCOL", "consumer")
    topic.send_records(make_jump_event(1), partition=0)
    assert engine.sync.run(source, once=True) == Counts(new=1)
    with start_sync(engine, source):
        topic.send_records(make_jump_event(2), partition=0)
        topic.send_records(make_jump_event(3), partition=1)
        engine.sync.run(source, once=True)
        assert fetch_event_values(query) == [1, 2, 3]
    monkeypatch.setenv("GRAPHREC_KAFKA_GROUP_REMOTE_ASSIGNOR", "none")
    with pytest.raises(InputError, match="assignor"):
        engine.sync.run(source)


def test_the_lag_includes_the_partitions_of_other_members(engine, topic, source, query):
    with topic.create_group_member() as other_member, start_sync(engine, source) as wait_until:
        wait_until(lambda: [status for status in engine.sync.sources() if status.lag == 0], "the consumer to catch up")
        other_member.subscribe([topic.name])
        wait_until(
            lambda: other_member.poll(0) is None and len(other_member.assignment()) == 1, "the group to rebalance"
        )
        for partition in (0, 1):
            topic.send_records(make_jump_event(partition), make_jump_event(partition + 2), partition=partition)
        wait_until(
            lambda: len(fetch_event_values(query)) == 2 and engine.sync.sources()[0].lag == 2,
            "two loaded and two unread messages",
        )


def test_schema_registry_json_is_read_and_avro_is_rejected(engine, topic, source, query):
    id_prefix, guid_prefix = b"\x00\x00\x00\x0a{", b"\x01" + bytes(range(16))
    avro = b"\x00\x00\x00\x00\x07\x06ann\x08jump"
    topic.send_records(
        id_prefix + json.dumps(make_jump_event(1)).encode(),
        guid_prefix + json.dumps([make_jump_event(2)]).encode(),
        avro,
    )
    assert (engine.sync.run(source, once=True), fetch_event_values(query)) == (Counts(new=2, rejected=1), [1, 2])


def test_no_offset_is_committed_if_rejected_messages_cannot_be_saved(engine, topic, source):
    topic.send_records(make_jump_event(1), make_jump_event("bad"), partition=0)
    engine.home.rejects_directory.write_text("a file is in the way")
    with pytest.raises(InputError, match="cannot be saved"):
        engine.sync.run(source, once=True)
    assert topic.get_committed_count() == 0


def test_the_command_takes_a_loader_or_a_table(engine, topic, source):
    topic.send_records({"player": "7", "title": "Moss", "action": "purchase", "id": "other"})
    arguments = ["sync", "kafka", topic.name, "--brokers", topic.brokers, "--config", source.config, "--once"]
    assert run_command(engine, *arguments, "--loader", "steam-200k", "--group", "a").startswith("2 new")
    assert run_command(engine, *arguments, "--into", "games", "--group", "b").startswith("1 new")
    assert (engine.status().games, engine.status().events) == (2, 1)


def test_unreachable_brokers_are_retried(engine, source, unused_port, caplog, monkeypatch):
    monkeypatch.setattr("graphrec.ingest.sync.kafka.consumer._TIMEOUT_SECONDS", 0.2)
    with start_sync(engine, replace(source, brokers=f"127.0.0.1:{unused_port}")) as wait_until:
        wait_until(
            lambda: caplog.text.count("Kafka is unavailable") > 1 and engine.sync.sources()[0].state == "waiting",
            "two failed connection attempts",
        )


def test_permanent_errors_raise_without_revealing_the_password(engine, source, query, monkeypatch, capfd):
    def assert_input_error(cause, source):
        with pytest.raises(InputError, match=cause) as raised:
            engine.sync.run(source)
        assert PASSWORD not in str(raised.value) + dump_sync_nodes(query) + "".join(capfd.readouterr())

    assert_input_error("no such topic", replace(source, topic="none"))
    assert_input_error("--brokers", replace(source, brokers=None))
    monkeypatch.setattr("graphrec.ingest.sync.kafka.consumer._TIMEOUT_SECONDS", 1)
    monkeypatch.setenv("GRAPHREC_KAFKA_SASL_PASSWORD", PASSWORD + "-wrong")
    assert_input_error("Authentication failed", source)
    for line, cause in (
        ("no.such=1", "no.such"),
        ("enable.auto.offset.store=true", "cannot be overridden"),
        (PASSWORD, ":1 should"),
    ):
        source.config.write_text(line)
        assert_input_error(cause, source)
