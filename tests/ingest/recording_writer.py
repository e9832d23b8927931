"""A writer that records its batches, and functions that load through it."""

import json

from graphrec.domain.schema import BOOKKEEPING_COLUMNS, BatchWriteResult
from graphrec.ingest import IngestSink, Loader, load_files, load_frame, load_records
from graphrec.ingest.column_options import NO_OPTIONS


class RecordingWriter:
    def __init__(self, get_rejection_cause=lambda row: None):
        """A row is rejected if `get_rejection_cause` returns a cause for it, and otherwise counts as new."""
        self.batches = []
        self.report = None
        self._get_rejection_cause = get_rejection_cause

    def __call__(self, batch):
        self.batches.append(batch)
        causes = map(self._get_rejection_cause, batch.rows.to_pylist())
        rejected = tuple((index, cause) for index, cause in enumerate(causes) if cause)
        return BatchWriteResult(new=len(batch.rows) - len(rejected), rejected=rejected)

    def get_rows(self, table="events"):
        """Return the recorded rows without bookkeeping columns, and with `attributes` parsed."""
        rows = [row for batch in self.batches if batch.table == table for row in batch.rows.to_pylist()]
        rows = [{name: value for name, value in row.items() if name not in BOOKKEEPING_COLUMNS} for row in rows]
        return [row | {"attributes": json.loads(row["attributes"])} if row.get("attributes") else row for row in rows]

    def get_column(self, name, table="events"):
        return [row.get(name) for row in self.get_rows(table)]

    def get_non_null_fields(self, table="events", without=("id",)):
        return [
            {name: value for name, value in row.items() if value is not None and name not in without}
            for row in self.get_rows(table)
        ]

    @property
    def causes(self):
        return [(rejection.line, rejection.cause) for rejection in self.report.rejections]


def ingest_paths(*paths, loader=None, rejects_directory=None, options=NO_OPTIONS, **writer_options):
    writer = RecordingWriter(**writer_options)
    sink = IngestSink(writer, rejects_directory)
    writer.report = load_files(paths, sink, loader=Loader.from_name(loader), options=options)
    return writer


def ingest_text(path, content, **options):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return ingest_paths(path, **options)


def ingest_records(*records, loader=None, rejects_directory=None, **options):
    writer = RecordingWriter()
    writer.report = load_records(
        records, IngestSink(writer, rejects_directory), loader=Loader.from_name(loader), **options
    )
    return writer


def ingest_frame(frame, table):
    writer = RecordingWriter()
    writer.report = load_frame(frame, table, IngestSink(writer))
    return writer
