"""Results as tables: as HTML in a notebook, and as Arrow or pandas for analysis."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from html import escape
from typing import Any, get_type_hints

import pyarrow as pa

from graphrec.domain.reasons import ReasonArguments, ReasonCode
from graphrec.ranking.offers import Offer

type ResultRow = dict[str, Any]

_ARGUMENT_TYPES = {int: pa.int64(), tuple[str, ...]: pa.list_(pa.string())}
_ARGUMENTS_TYPE = pa.struct(
    {name: _ARGUMENT_TYPES.get(hint, pa.string()) for name, hint in get_type_hints(ReasonArguments).items()}
)
REASON_CODES_TYPE = pa.list_(pa.struct({"code": pa.string(), "arguments": _ARGUMENTS_TYPE}))
"""An argument that a code does not have is null."""
OFFER_SCHEMA = pa.schema(
    {
        "rank": pa.int32(),
        "id": pa.string(),
        "name": pa.string(),
        "score": pa.float64(),
        "reasons": pa.list_(pa.string()),
        "strategy": pa.string(),
        "price": pa.float64(),
        "currency": pa.string(),
        "popup": pa.bool_(),
        "remaining_purchases": pa.int64(),
        "resets_at": pa.timestamp("us", "UTC"),
        "expires_at": pa.timestamp("us", "UTC"),
        "is_affordable": pa.bool_(),
        "top_up_pack": pa.string(),
        "campaign": pa.string(),
        "reason_codes": REASON_CODES_TYPE,
    }
)
LIST_SEPARATOR = "; "
"""Joins a list's entries where a cell holds only text."""
_MAX_HTML_CELL_LENGTH = 200


class TabularResult(ABC):
    """A result that has one row for each item."""

    def to_arrow(self) -> pa.Table:
        """Return one row for each item. Each requested property has its own column, after the fixed ones."""
        schema, rows = self._build_rows()
        table = pa.Table.from_pylist(rows, schema)
        properties = [row.get("properties", {}) for row in rows]
        for name in dict.fromkeys(name for values in properties for name in values):
            column = pa.array([values.get(name) for values in properties])
            table = table.append_column(get_property_column_name(name, schema.names), column)
        return table

    def to_pandas(self) -> Any:
        """Return the rows of `to_arrow` as a pandas data frame. pandas must be installed."""
        return self.to_arrow().to_pandas()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Export the rows of `to_arrow`, so that `polars.DataFrame(result)` and `pyarrow.table(result)` work."""
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def _repr_html_(self) -> str:
        """Return the table that a notebook displays. Every name and value is escaped."""
        table = self.to_arrow()
        table = table.select([name for name in table.column_names if name != "reason_codes"])
        header = "".join(f"<th>{_format_html_cell(name)}</th>" for name in table.column_names)
        rows = ("".join(f"<td>{_format_html_cell(value)}</td>" for value in row.values()) for row in table.to_pylist())
        body = "".join(f"<tr>{cells}</tr>" for cells in rows)
        # Without these classes, Jupyter would typeset the text between two dollar signs as mathematics.
        attributes = 'class="tex2jax_ignore mathjax_ignore"'
        return f"<table {attributes}><thead><tr>{header}</tr></thead><tbody>{body}</tbody></table>"

    @abstractmethod
    def _build_rows(self) -> tuple[pa.Schema, list[ResultRow]]:
        """Return the schema of the fixed columns, and the rows. A row's other keys are ignored, except `properties`."""


def build_offer_rows(offers: Iterable[Offer]) -> list[ResultRow]:
    """Return the fields of each of `offers`, with its `rank` from 1."""
    return [
        {"rank": rank, **vars(offer), "reason_codes": convert_reason_codes(offer.reason_codes)}
        for rank, offer in enumerate(offers, start=1)
    ]


def convert_reason_codes(codes: Iterable[ReasonCode]) -> list[ResultRow]:
    """Return `codes` as a value of `REASON_CODES_TYPE`."""
    return list(map(vars, codes))


def get_property_column_name(name: str, fixed_names: Collection[str]) -> str:
    """Return the column name of the property `name`, which is prefixed if it equals one of `fixed_names`."""
    return f"properties.{name}" if name in fixed_names else name


def _format_html_cell(value: object) -> str:
    match value:
        case None:
            text = ""
        case float():
            text = f"{value:.10g}" if abs(value) >= 1000 else f"{value:.5g}"
        case list():
            text = LIST_SEPARATOR.join(map(str, value))
        case _:
            text = str(value)
    return escape(text if len(text) <= _MAX_HTML_CELL_LENGTH else f"{text[:_MAX_HTML_CELL_LENGTH]}…")
