"""Conversion of a user's files, frames and messages to validated Arrow batches with ids, sent to an `IngestSink`.

readers/ -> blocks of rows -> column_mapping -> a Loader's SELECTs -> validation/ -> event_ids -> the sink's writer
                  |                                      |                 |                           |
                  +--------------------------------------+-----------------+---------------------------+--> rejects
"""

from graphrec.ingest.column_options import ColumnOptions
from graphrec.ingest.files import GrowingFile, Preview, PreviewSample, load_files, preview_files
from graphrec.ingest.in_memory import Message, Record, load_frame, load_records
from graphrec.ingest.loader import Loader
from graphrec.ingest.readers.discovery import find_files
from graphrec.ingest.rejects import erase_rejected_rows
from graphrec.ingest.report import Counts, LoadReport, LoadSummary, Rejection, SourceSummary
from graphrec.ingest.sink import IngestSink

__all__ = [
    "ColumnOptions",
    "Counts",
    "GrowingFile",
    "IngestSink",
    "LoadReport",
    "LoadSummary",
    "Loader",
    "Message",
    "Preview",
    "PreviewSample",
    "Record",
    "Rejection",
    "SourceSummary",
    "erase_rejected_rows",
    "find_files",
    "load_files",
    "load_frame",
    "load_records",
    "preview_files",
]
