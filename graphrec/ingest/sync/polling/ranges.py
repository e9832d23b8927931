"""Finding rows that appear below the watermark, without reading the table again.

That happens when one cursor value is far too high, when SQLite reuses rowids, when a table is renumbered, and when a
clock goes back. So the cursor values below the watermark are stored as ranges, each with its row count and a digest of
its last rows. A range is read again if its count has risen or its digest has changed.
"""

from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile, pairwise

from graphrec.ingest.sync.polling.database import CursorValue, PolledDatabase, PolledRow, RowPage
from graphrec.ingest.sync.polling.rows import PolledRowLoader
from graphrec.ingest.sync.source import SyncContext, SyncStep, compute_digest

_MAX_RANGES = 64
_TAIL_ROWS = 16


@dataclass(frozen=True)
class _CursorRange:
    """The rows from the previous range's `end`, up to but not including its own."""

    end: CursorValue
    row_count: int
    tail_start: CursorValue
    tail_digest: str
    """Of the rows from `tail_start` to `end`. A reused cursor value changes it, even where the count is the same."""


class SettledRanges:
    """The part of a table that is no longer polled. Its upper end is the watermark."""

    def __init__(self, database: PolledDatabase, row_loader: PolledRowLoader, context: SyncContext) -> None:
        self._database = database
        self._row_loader = row_loader
        self._node = context.node
        cursors = context.node.read_cursors()
        saved = cursors.get("ranges", {})
        self._ranges = [_CursorRange(**fields) for fields in saved.get("ranges", ())]
        # A source of an earlier release has a stored watermark, but no ranges.
        if (watermark := cursors.get("floor")) is not None and not self._ranges:
            self._ranges = [_CursorRange(watermark, database.count_rows(None, watermark), None, "")]
        if self._ranges and saved.get("columns") != row_loader.loaded_columns:  # no digest of other columns can match
            self._ranges = [self._recompute_tail(cursor_range) for cursor_range in self._ranges]
            self._save_cursors()

    @property
    def watermark(self) -> CursorValue:
        """The cursor value from which rows are still polled, or None if all are."""
        return self._ranges[-1].end if self._ranges else None

    def advance_watermark(self, end: CursorValue) -> Iterator[SyncStep]:
        """Read from the watermark to `end` one last time, moving the watermark after each page."""
        for page, cursor_range in self._build_ranges(self._database.fetch_pages(self.watermark, end)):
            report = self._row_loader.load_rows(page.rows, settled=True)
            if cursor_range.end != self.watermark:
                self._ranges.append(cursor_range)
                self._merge_ranges()
                self._save_cursors()
            yield SyncStep(page.remaining_count, report)

    def reread_changed_ranges(self) -> Iterator[SyncStep]:
        """Read again each range that has gained rows. Lower the watermark if the table now ends below it."""
        while self._ranges and not self._database.has_cursor_at_least(self.watermark):
            self._ranges.pop()
            self._save_cursors()
        changed_indices = []
        may_be_reused = True  # values are reused from the top down, so one intact tail clears all ranges below it
        for index, cursor_range in reversed(list(enumerate(self._ranges))):
            row_count = self._database.count_rows(self._get_start(index), cursor_range.end)
            is_replaced = (
                may_be_reused
                and self._fetch_digest(cursor_range.tail_start, cursor_range.end) != cursor_range.tail_digest
            )
            may_be_reused &= is_replaced or row_count < _TAIL_ROWS
            if is_replaced or row_count > cursor_range.row_count:
                changed_indices.append(index)
            elif row_count < cursor_range.row_count:
                self._ranges[index] = replace(cursor_range, row_count=row_count)
                self._save_cursors()
            yield SyncStep(0)
        replacements = {}
        for index in reversed(changed_indices):  # in the cursor's order, so that the later of two rows wins
            replacements[index] = yield from self._reread_range(self._get_start(index), self._ranges[index].end)
        if replacements:
            self._ranges = [new for index, old in enumerate(self._ranges) for new in replacements.get(index, [old])]
            self._merge_ranges()
            self._save_cursors()

    def _reread_range(self, start: CursorValue, end: CursorValue) -> Generator[SyncStep, None, list[_CursorRange]]:
        """Return the ranges that replace it: one for each page, the last of them ending at `end`."""
        ranges = []
        last_group: list[PolledRow] = []
        for page, cursor_range in self._build_ranges(self._database.fetch_pages(start, end)):
            yield SyncStep(page.remaining_count, self._row_loader.load_rows(page.rows, settled=True))
            last_group = [row for row in page.rows if row[0] == cursor_range.end]
            if cursor_range.end != start:
                ranges.append(cursor_range)
        if not ranges or ranges[-1].end != end:
            ranges.append(self._build_range(last_group, end))
        return ranges

    def _build_ranges(self, pages: Iterable[RowPage]) -> Iterator[tuple[RowPage, _CursorRange]]:
        """Each page's range ends at its last cursor value, so the rows with that value count in the next range."""
        carried: list[PolledRow] = []
        for page in pages:
            end = page.rows[-1][0]
            yield page, self._build_range(carried + [row for row in page.rows if row[0] != end], end)
            carried = [row for row in page.rows if row[0] == end]

    def _build_range(self, rows: Sequence[PolledRow], end: CursorValue) -> _CursorRange:
        tail_start = rows[-_TAIL_ROWS:][0][0] if rows else end
        tail = list(dropwhile(lambda row: row[0] != tail_start, rows))
        return _CursorRange(end, len(rows), tail_start, self._compute_rows_digest(tail))

    def _recompute_tail(self, cursor_range: _CursorRange) -> _CursorRange:
        start = self._database.fetch_preceding_value(cursor_range.end, _TAIL_ROWS)
        return replace(cursor_range, tail_start=start, tail_digest=self._fetch_digest(start, cursor_range.end))

    def _fetch_digest(self, start: CursorValue, end: CursorValue) -> str:
        return self._compute_rows_digest(self._database.fetch_rows(start, end))

    def _compute_rows_digest(self, rows: Sequence[PolledRow]) -> str:
        return compute_digest(repr(sorted(map(repr, self._row_loader.select_loaded_values(rows)))))

    def _get_start(self, index: int) -> CursorValue:
        return self._ranges[index - 1].end if index else None

    def _merge_ranges(self) -> None:
        """Merge the smallest adjacent pair until `_MAX_RANGES` are left."""
        ranges = self._ranges
        while len(ranges) > _MAX_RANGES:
            row_count, index = min(
                (low.row_count + high.row_count, i) for i, (low, high) in enumerate(pairwise(ranges))
            )
            ranges[index : index + 2] = [replace(ranges[index + 1], row_count=row_count)]

    def _save_cursors(self) -> None:
        self._node.set_cursor("floor", self.watermark)
        self._node.set_cursor("ranges", {"columns": self._row_loader.loaded_columns, "ranges": self._ranges})
