"""Parsing numbers as programs and spreadsheets write them: 1234.5, 1,234.5, 1.234,5, 1 234,5."""

import re
import unicodedata
from contextlib import suppress
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from graphrec.ingest import limits
from graphrec.ingest.validation.column import ColumnParser, DecimalMark, InputColumn, format_array, is_null_spelling

NOT_FINITE = "is not a finite number (infinity)"

_DIGIT_GROUP_SPACE = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}(?!\d))")
_CURRENCY_SYMBOL = r"\s*[$€£¥₩₹₽]\s*"
_NUMBER_PATTERNS = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)(?:[1-9]\d{{0,2}}(?:[{group}]\d\d\d?)*[{group}]\d{{3}}|\d*)(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?",
        re.ASCII,
    )
    for mark, group in (".,", ",.")
}
_UNAMBIGUOUS_PATTERNS = {
    mark: rf"^\W{{0,2}}(\d+[{mark}](\d\d?|\d{{4,}})|(0|\d{{4,}}|\d+([{group} ]\d{{3}})+)[{mark}]\d+)\W{{0,2}}$"
    for mark, group in (".,", ",.")
}
"""By decimal mark, the pattern of cells in which that mark cannot be a thousands separator."""


def detect_decimal_mark(cells: pa.Array, separator: str) -> DecimalMark:
    """Return the decimal mark that a delimited file's `cells` use. If they use both, each cell is parsed on its own."""
    with_commas = cells.filter(pc.match_substring(cells, ","))
    if separator != ";" and not len(with_commas):
        return DecimalMark.PLAIN
    comma_count = pc.match_substring_regex(with_commas, _UNAMBIGUOUS_PATTERNS[","]).true_count
    point_count = pc.match_substring_regex(cells, _UNAMBIGUOUS_PATTERNS["."]).true_count
    if bool(comma_count) != bool(point_count):
        return DecimalMark.COMMA if comma_count else DecimalMark.POINT
    return DecimalMark.EITHER if separator == ";" else DecimalMark.PLAIN


def build_number_parser(
    minimum: float = -limits.MAGNITUDE, maximum: float = limits.MAGNITUDE, *, is_integer: bool = False
) -> ColumnParser:
    """Return a parser of numbers from `minimum` to `maximum`, giving int64 if `is_integer` and float64 otherwise."""

    lower_bound, upper_bound = pa.scalar(float(minimum)), pa.scalar(float(maximum))

    def parse_column(column: InputColumn) -> pa.Array:
        values = _parse_floats(column, is_integer)
        if (is_nan := pc.is_nan(values)).true_count:
            values = pc.if_else(is_nan, None, values)
        is_valid = pc.and_(pc.greater_equal(values, lower_bound), pc.less_equal(values, upper_bound))
        if is_integer:
            is_valid = pc.and_(is_valid, pc.equal(pc.floor(values), values))
        if is_valid.false_count:
            column.reject_rows(pc.invert(pc.is_finite(values)), NOT_FINITE)
            column.reject_rows(
                pc.less(values, lower_bound), "is negative" if minimum == 0 else f"is below {minimum:,.0f}"
            )
            column.reject_rows(pc.greater(values, upper_bound), f"is above {maximum:,.0f}")
            column.reject_rows(pc.invert(is_valid), "is not a whole number")
            values = pc.if_else(is_valid, values, None)
        return values.cast(pa.int64()) if is_integer else pc.add(values, 0.0)  # adding zero turns -0.0 into 0.0

    return parse_column


def parse_number(cell: str, decimal_mark: DecimalMark, is_integer: bool = False) -> float | None:
    """Return the number in `cell`, or None if it is missing. Raise `ValueError` if it is invalid or ambiguous."""
    if is_null_spelling(cell):
        return None
    values_by_mark = _parse_by_mark(cell)
    if not values_by_mark:
        if cell.strip().lower().lstrip("+-") in ("inf", "infinity"):
            return float(cell)
        raise ValueError("is not a number")
    if decimal_mark.value in values_by_mark:
        return values_by_mark[decimal_mark.value]
    if decimal_mark is DecimalMark.PLAIN and "," not in cell and "." in values_by_mark:
        return values_by_mark["."]
    candidates = {
        value for value in values_by_mark.values() if value.is_integer() or not is_integer or len(values_by_mark) == 1
    }
    if len(candidates) > 1:
        raise ValueError("is ambiguous: its mark may be one of decimals or of thousands; write it like 1234.50 or 1234")
    return candidates.pop() if candidates else values_by_mark["."]


def strip_currency_symbols(values: pa.Array) -> pa.Array:
    """Return money `values` without currency symbols, for tables that have a `currency` column."""
    return pc.replace_substring_regex(values, _CURRENCY_SYMBOL, "") if pa.types.is_string(values.type) else values


def _parse_floats(column: InputColumn, is_integer: bool) -> pa.Array:
    values = column.values
    if pa.types.is_float64(values.type) or pa.types.is_integer(values.type):
        return values.cast(pa.float64(), safe=False)
    if column.decimal_mark in (DecimalMark.PLAIN, DecimalMark.POINT):
        with suppress(pa.ArrowInvalid):
            return format_array(values).cast(pa.float64())
    return column.parse_cells(
        partial(parse_number, decimal_mark=column.decimal_mark, is_integer=is_integer), pa.float64()
    )


def _parse_by_mark(cell: str) -> dict[str, float]:
    """Return the value of `cell` under each decimal mark with which it is a valid number."""
    digits = _DIGIT_GROUP_SPACE.sub("", unicodedata.normalize("NFKC", cell[:100]).strip()).replace("\u2212", "-")
    return {
        mark: float(digits.replace("," if mark == "." else ".", "").replace(",", "."))
        for mark, pattern in _NUMBER_PATTERNS.items()
        if len(cell) < 100 and pattern.fullmatch(digits)
    }
