from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

from hypothesis import given, settings
from hypothesis import strategies as st

from graphrec.domain.schema import BatchWriteResult
from graphrec.ingest import IngestSink, Loader, Message, load_records

JSON_VALUES = [None, "", " ", "a", "007", "1e5", "3", "N/A", "True", "1,5", 3, 3.0, -2.5, True, 2**70, 1e20]
DATES = [datetime(2024, 1, 2, 3, 4, 5, 6, UTC), datetime(2024, 1, 2, 3), date(2024, 1, 2)]
VALUES = st.sampled_from([*JSON_VALUES, *DATES, Decimal("2.50"), Decimal("3.0"), UUID(int=7)])
EVENTS = st.fixed_dictionaries(
    {"player": st.sampled_from(["p", 7, "007"]), "type": st.sampled_from(["play", "Kill"])},
    optional=dict.fromkeys(["id", "game", "value", "level", "Zone", "load"], VALUES)
    | {"time": st.sampled_from([1700000000, "2024-01-02T03:04:05Z", None, *DATES])},
)


def load_messages(messages):
    rows = []

    def collect_rows(batch):
        rows.extend(batch.rows.to_pylist())
        return BatchWriteResult()

    report = load_records(messages, IngestSink(collect_rows), loader=Loader())
    rejected_lines = [rejection.line for rejection in report.rejections]
    return sorted(map(repr, rows)), rejected_lines


@settings(derandomize=True, deadline=None, max_examples=12)
@given(st.lists(EVENTS, min_size=32, max_size=40))
def test_a_batch_of_events_is_parsed_the_same_as_each_event_alone(events):
    messages = [Message(event, index) for index, event in enumerate(events)]
    single_results = [load_messages([message]) for message in messages]
    assert load_messages(messages) == (
        sorted(row for rows, _ in single_results for row in rows),
        [line for _, lines in single_results for line in lines],
    )
