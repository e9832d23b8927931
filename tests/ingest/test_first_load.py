"""The writer of a first load."""

import pytest

from graphrec.ingest import IngestSink, Loader, load_files
from graphrec.progress import ignore_progress
from graphrec.store.first_load import FirstLoadWriter
from graphrec.store.loads import Load
from tests.support.sync_runner import fetch_event_values


@pytest.mark.parametrize(
    ("second_id", "expected_is_stored", "expected_ids"), [("2", True, ["1", "2"]), ("1", False, [])]
)
def test_a_first_load_stores_only_distinct_events(graph, query, tmp_path, second_id, expected_is_stored, expected_ids):
    path = tmp_path / "events.csv"
    path.write_text(f"id,player,type,game\n1,p,play,a\n{second_id},p,play,b\n")
    spool_directory = tmp_path / "spool"
    spool_directory.mkdir()
    writer = FirstLoadWriter(graph, Load.from_source("events.csv", 0), spool_directory)
    load_files([path], IngestSink(writer), loader=Loader())

    assert writer.store_spooled_rows(ignore_progress) is expected_is_stored
    assert fetch_event_values(query, "id") == expected_ids
