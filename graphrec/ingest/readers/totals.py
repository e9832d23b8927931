"""Recognizing the row of totals that a spreadsheet or report puts under a table."""

import re
from collections.abc import Sequence

_LABEL = re.compile(
    r"(?:(?:grand|sub)[ -]?)?(?:totals?|totale|totaal|sum|summe|gesamt|итого|合计|合計|总计|総計)(?:\s*\(.*\))?\s*:?",
    re.IGNORECASE,
)
_TOTAL = re.compile(r"\W{0,3}(?:\d[\d.,'\s]{0,30}(?:\W|[A-Z]{3})?)?")


def find_totals_label(cells: Sequence[str]) -> int | None:
    """Return the index of the label, such as `Total`, if `cells` hold only that and then numbers. Otherwise None."""
    filled_cells = [(index, cell.strip()) for index, cell in enumerate(cells) if cell.strip()]
    if len(cells) < 2 or not filled_cells or not _LABEL.fullmatch(filled_cells[0][1]):
        return None
    return filled_cells[0][0] if all(_TOTAL.fullmatch(cell) for _, cell in filled_cells[1:]) else None
