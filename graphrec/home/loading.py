"""Loading files and data frames into a home's graph."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from graphrec.domain.ratings import describe_rating_scale
from graphrec.domain.schema import Batch, BatchWriteResult
from graphrec.domain.source_names import SourceNames
from graphrec.domain.timestamps import get_timestamp
from graphrec.errors import InputError
from graphrec.home.home import Home
from graphrec.home.write_requests import build_node_properties
from graphrec.ingest import (
    IngestSink,
    Loader,
    LoadReport,
    Preview,
    Record,
    load_files,
    load_frame,
    load_records,
    preview_files,
)
from graphrec.ingest.column_options import NO_OPTIONS, ColumnOptions
from graphrec.ingest.graph_sink import create_graph_sink, has_events
from graphrec.ingest.readers.discovery import expand_paths, format_path
from graphrec.store.event_tallies import read_rating_scale
from graphrec.store.first_load import FirstLoadWriter, is_graph_unused
from graphrec.store.loads import Load
from graphrec.store.nodes import Properties


def load_sources(home: Home, sources: Sequence[Any], loader: str | Path | None, options: ColumnOptions) -> LoadReport:
    """Load `sources`, which are one or more paths or one data frame, as one undoable load. Return its report."""
    if sources and all(isinstance(source, str | os.PathLike) for source in sources):
        report = _load_paths(home, sources, Loader.from_name(loader), options)
    elif len(sources) == 1:
        sink = create_graph_sink(home.graph, home.rejects_directory, Load.from_source("a data frame", get_timestamp()))
        report = load_frame(sources[0], None, sink, loader=Loader.from_name(loader), options=options)
    else:
        raise InputError("Give one or more paths, or one data frame.")
    if report.summary.rating_scale:
        return _replace_rating_scale(report, home.settings.rating_scale or read_rating_scale(home.graph))
    return report


def preview_paths(
    home: Home, paths: Sequence[str | Path], loader: str | Path | None, options: ColumnOptions
) -> Preview:
    """Return how the files at `paths` would be read. Neo4j is asked only if they alone have nothing to learn from."""
    sink = IngestSink(
        lambda batch: BatchWriteResult(),
        get_source_names=lambda: home.settings.source_names,
        has_events=lambda: (not home.owns_server or (home.path / "neo4j").exists()) and has_events(home.graph),
    )
    preview = preview_files(paths, Loader.from_name(loader), progress=home.progress, options=options, sink=sink)
    if preview.report.summary.rating_scale and home.settings.rating_scale:
        return replace(preview, report=_replace_rating_scale(preview.report, home.settings.rating_scale))
    return preview


def _replace_rating_scale(report: LoadReport, scale: int) -> LoadReport:
    """Return `report` with the home's `scale`, in place of the one that the load's own ratings show."""
    return replace(report, summary=replace(report.summary, rating_scale=describe_rating_scale(scale)))


def _load_paths(home: Home, paths: Sequence[str | Path], loader: Loader, options: ColumnOptions) -> LoadReport:
    """Load with `FirstLoadWriter` if the graph is local and empty. If that finds duplicates, read the files again."""
    for path in paths:
        if not Path(path).exists():
            raise InputError(f"There is no file or directory {path}.")
    file_versions = [
        (path.resolve(), path.stat().st_size, path.stat().st_mtime_ns)
        for path in expand_paths(paths, home.rejects_directory)
    ]
    fingerprint = ascii((file_versions, loader) if options == NO_OPTIONS else (file_versions, loader, options))
    current_load = Load.from_source(", ".join(map(format_path, paths)), get_timestamp(), fingerprint=fingerprint)
    load_into = partial(load_files, paths, loader=loader, options=options, progress=home.progress)
    with (
        closing(home.open_connection()) as graph,
        tempfile.TemporaryDirectory(prefix=".loading-", dir=home.path) as spool_directory,
    ):
        sink = create_graph_sink(graph, home.rejects_directory, current_load)
        if home.owns_server and is_graph_unused(graph):
            writer = FirstLoadWriter(graph, current_load, Path(spool_directory))
            report = load_into(replace(sink, write=writer))
            if writer.store_spooled_rows(home.progress):
                return report
            if report.set_aside:
                shutil.rmtree(report.set_aside)
        return load_into(sink)


def validate_inline_rows(
    rows: Sequence[Record],
    table: Literal["events", "players"],
    source_names: SourceNames,
    received_time: int | None = None,
) -> tuple[Properties, ...]:
    """Validate `rows` as a load would, and return the node properties that it would store. Nothing is written.

    An event without a time gets `received_time`, in UTC microseconds. An invalid row raises `InputError`.
    """
    nodes: list[Properties] = []

    def collect_nodes(batch: Batch) -> BatchWriteResult:
        nodes.extend(build_node_properties(batch))
        return BatchWriteResult(new=len(batch.rows))

    sink = IngestSink(collect_nodes, get_source_names=lambda: source_names)
    report = load_records(rows, sink, loader=Loader(), table=table, received_time=received_time)
    if report.rejections:
        rejection = report.rejections[0]
        subject = f"Event {rejection.line}" if table == "events" else "The profile"
        raise InputError(f"{subject} of the request is wrong: {rejection.cause}")
    return tuple(nodes)
