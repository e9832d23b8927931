import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphrec.domain.source_names import SourceNames
from graphrec.ingest.shared_validation import ReceivedRecords, validate_together
from tests.ingest.recording_writer import ingest_records

NOW = 1_750_000_000_000_000
VALUES = st.sampled_from([None, "", "a", "$4", "1,5", "4/5", "3", 3, -2.5, float("inf"), True, {"x": 1}])
TIMES = st.sampled_from([1700000000, 45000, "2024-01-02T03:04:05Z", "03/04/2024", "13/04/2024", "soon", None])
EVENTS = st.builds(
    lambda required, optional: required | optional,
    st.fixed_dictionaries(
        {"id": st.sampled_from(["e", 1]), "player": st.sampled_from(["p", 7])}
        | {"type": st.sampled_from(["purchase", "Bought", "review", "kill"]), "game": st.just("g")}
    )
    | st.fixed_dictionaries({"user_id": st.just("p"), "event": st.just("view"), "ts": st.just(1700000000)}),
    st.dictionaries(
        st.sampled_from(["amount", "currency", "value", "rating", "item", "level", "_reject"]), VALUES, max_size=2
    )
    | st.fixed_dictionaries({"time": TIMES}),
)


def convert_rows(batch):
    return batch.rows.to_pylist()


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.lists(st.lists(EVENTS, min_size=1, max_size=3), min_size=20, max_size=30))
def test_requests_validated_together_have_the_rows_that_each_has_alone(record_lists):
    requests = [ReceivedRecords("events", records, NOW + index) for index, records in enumerate(record_lists)]
    for request, rows in zip(requests, validate_together(requests, SourceNames(), convert_rows), strict=True):
        alone = ingest_records(*request.records, received_time=request.time)
        if rows is not None:
            assert not alone.causes
            assert sorted(map(repr, rows)) == sorted(
                repr(row) for batch in alone.batches for row in convert_rows(batch)
            )


@pytest.mark.parametrize(
    ("fields", "neighbour_fields"),
    [
        ({"amount": "$4"}, {"currency": "USD"}),
        ({"time": "03/04/2024"}, {"time": "13/04/2024"}),
        ({"time": 45000}, {"time": 1700000000}),
        ({"zone": float("inf")}, {"zone": 1.5}),
    ],
)
def test_a_neighbour_does_not_make_an_invalid_request_valid(fields, neighbour_fields):
    event = {"player": "p", "type": "purchase", "game": "g"}
    requests = [ReceivedRecords("events", [event | each], NOW) for each in (fields, *[neighbour_fields] * 40)]
    assert validate_together(requests, SourceNames(), convert_rows)[0] is None


def test_each_request_keeps_its_order_and_its_time_of_receipt():
    requests = [
        ReceivedRecords("events", [{"player": player, "type": "kill"} for player in "pqp"], NOW),
        ReceivedRecords("events", [{"player": "p", "type": "kill"}, {"type": "kill"}], NOW + 1),
        ReceivedRecords("events", [{"player": "p", "type": "kill"}], NOW + 2),
    ]
    results = validate_together(requests, SourceNames(), convert_rows)
    assert [rows and [(row["player"], row["time"] - NOW) for row in rows] for rows in results] == [
        [("p", 0), ("q", 0), ("p", 0)],
        None,
        [("p", 2)],
    ]
