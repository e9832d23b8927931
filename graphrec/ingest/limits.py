"""The size limits of a row, a request and a file. docs/data.md states them for users."""

from graphrec.domain.durations import DAY

ID_LENGTH = 512
"""Characters in an id, a type, a tag or a name. Two such ids fit one key of a Neo4j index."""
TEXT_LENGTH = 50_000
COLUMN_NAME_LENGTH = 128
COLUMNS = 500
ATTRIBUTES = 200
REQUEST_ATTRIBUTE_NAMES = 1000
"""Distinct attribute or tag group names in one request."""
LIST_LENGTH = 1000
NESTING = 8
QUANTITY = 10**9
MAGNITUDE = 1e15
"""Below this, every whole number is exact as a float."""
RECORD_LENGTH = 1 << 20
"""Characters in one JSON record, one CSV cell, or a CSV header."""
ROW_LENGTH = 16 << 20
"""Characters in one row of CSV, or decoded bytes in one row of Parquet or of a frame."""
DOCUMENT_LENGTH = 64 << 20
"""Characters in a JSON file that is not JSON Lines, and so is read into memory whole."""
WORKBOOK_BYTES = 512 << 20
"""Bytes in a workbook once unpacked, and characters in its cells once their shared strings are expanded."""
WORKBOOK_CELLS = 20_000_000
"""Cells in a workbook, from A1 to each sheet's last row and column. The reader holds empty ones in memory too."""
CLOCK_SKEW = DAY
"""Microseconds by which an event's time may be later than the current time."""
