"""Validation of a table's rows: the parser of each column, and the rules that span columns."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import get_args

import pyarrow as pa
import pyarrow.compute as pc

from graphrec.domain.countries import parse_country
from graphrec.domain.currency_grants import parse_currency_grants
from graphrec.domain.event_types import LINK_TYPES
from graphrec.domain.item_row import ItemKind
from graphrec.domain.reset_calendar import parse_purchase_period
from graphrec.domain.schema import CLEARED, EVENT_COLUMNS, ITEM_TIME_COLUMNS, RESTRICTIONS, TableName
from graphrec.domain.source_names import CONTEXT_SUFFIX, SOURCE_GAME, SOURCE_TYPE, SourceNames
from graphrec.ingest import limits
from graphrec.ingest.fallback_ids import FALLBACK_ID
from graphrec.ingest.schema import (
    ATTRIBUTES,
    CLEAR,
    REJECT,
    REQUIRED,
    ROW,
    TABLES,
    WITH_ATTRIBUTES,
    normalize_column_name,
)
from graphrec.ingest.source_columns import remove_refund_signs
from graphrec.ingest.validation.attributes import encode_attribute_columns
from graphrec.ingest.validation.column import (
    ColumnParser,
    DecimalMark,
    InputColumn,
    RowErrors,
    build_text_parser,
    format_array,
    get_array,
    parse_booleans,
    parse_identifier,
    parse_label,
    parse_lowercase,
    parse_text,
    parse_uppercase,
)
from graphrec.ingest.validation.embeddings import parse_embeddings
from graphrec.ingest.validation.item_properties import PropertyParser, parse_base_items
from graphrec.ingest.validation.lists import ListSplitter, build_list_parser, has_semicolon_lists, parse_list_literal
from graphrec.ingest.validation.numbers import build_number_parser, strip_currency_symbols
from graphrec.ingest.validation.price_rows import PRICE_PARSERS, check_price_rows, extract_removals
from graphrec.ingest.validation.prices import split_prices
from graphrec.ingest.validation.ratings import split_ratings
from graphrec.ingest.validation.times import parse_durations, parse_event_times, parse_timestamps

_PROP_KINDS = get_args(ItemKind.__value__)
_MONEY_COLUMNS = ("price", "sale_price", "amount")
_AGE_RATING = r"^\s*(?:[A-Za-z]{1,4}[ -]?)?(\d\d?)\s*\+?\s*$"


def _parse_prop_kind(cell: str) -> str | None:
    if (kind := parse_lowercase(cell)) is not None and kind not in _PROP_KINDS:
        raise ValueError(f"is not one of {', '.join(_PROP_KINDS)}")
    return kind


def _parse_event_type(cell: str) -> str | None:
    name = parse_lowercase(cell)
    return name.replace("favorite", "favourite") if name in ("favorite", "unfavorite") else name


def _parse_description(cell: str) -> str | None:
    """Return the text of a description, which may be a list of paragraphs."""
    paragraphs = parse_list_literal(cell)
    if paragraphs is not None and all(isinstance(paragraph, str | None) for paragraph in paragraphs):
        cell = " ".join(str(paragraph) for paragraph in paragraphs if paragraph)
    return None if cell == "NaN" else parse_text(cell)


def _parse_age_ratings(column: InputColumn) -> pa.Array:
    """Read ages that may be written as ratings, such as "18+" or "PEGI 16"."""
    ages = pc.replace_substring_regex(format_array(column.values), _AGE_RATING, r"\1")
    return _parse_ages(replace(column, values=ages))


def _parse_countries(cell: str) -> list[str] | None:
    """Unlike in a player's row, a placeholder such as "unknown" raises, as dropping it could lift a restriction."""
    codes = []
    for entry in filter(parse_label, ListSplitter().split_cell(cell)):
        try:
            codes.append(parse_country(entry))  # "Korea, Republic of" is one country.
        except ValueError:
            codes += map(parse_country, filter(parse_label, re.split("[|,]", entry.strip("[]{}"))))
    if None in codes:
        raise ValueError("is not a list of countries")
    return [code for code in codes if code] or None


_parse_ages = build_number_parser(0, 150)
_PARSERS: Mapping[str, ColumnParser] = {
    **dict.fromkeys(
        ["id", "player", "game", "prop", "subject", "match_key"],
        build_text_parser(parse_identifier),
    ),
    **dict.fromkeys(["contains", "requires", "components", "roles"], build_list_parser(parse_identifier)),
    **dict.fromkeys(ITEM_TIME_COLUMNS, parse_timestamps),
    **dict.fromkeys(["price", "sale_price", "min_level"], build_number_parser(0)),
    "age": _parse_ages,
    "min_age": _parse_age_ratings,
    **dict.fromkeys(["value", "amount"], build_number_parser()),
    **dict.fromkeys(
        ["quantity", "max_owned", "max_purchases"], build_number_parser(0, limits.QUANTITY, is_integer=True)
    ),
    **dict.fromkeys(["hidden", "uses_up_parts"], parse_booleans),
    "currency": build_text_parser(parse_uppercase),
    "country": build_text_parser(lambda cell: parse_country(parse_label(cell) or "")),
    **dict.fromkeys(
        ["countries", "excluded_countries"], lambda column: column.parse_cells(_parse_countries, pa.list_(pa.string()))
    ),
    "purchase_period": build_text_parser(parse_purchase_period),
    "currency_grants": lambda column: column.parse_cells(parse_currency_grants, pa.list_(pa.string())),
    "platform": build_text_parser(parse_lowercase),
    "platforms": build_list_parser(parse_lowercase),
    "name": build_text_parser(parse_label),
    "text": build_text_parser(parse_text),
    "description": build_text_parser(_parse_description),
    "embedding": parse_embeddings,
    "edition_of": parse_base_items,
    "kind": build_text_parser(_parse_prop_kind),
    "type": build_text_parser(_parse_event_type),
    "time": parse_event_times,
    "duration": parse_durations,
    "latitude": build_number_parser(-90, 90),
    "longitude": build_number_parser(-180, 180),
}


@dataclass(frozen=True)
class ValidatedRows:
    """The result of validating a table's rows."""

    rows: pa.Table
    """The typed rows, as in a `Batch`, one for each input row.

    Events may still lack their `id`. If any was translated, they also have `SOURCE_TYPE` or `SOURCE_GAME`.
    """
    causes: Mapping[int, str]
    """The rejection cause of each invalid row, by row index."""


def validate_rows(
    table: TableName,
    input_rows: pa.Table,
    decimal_mark: DecimalMark,
    source_names: SourceNames,
    property_parser: PropertyParser | None = None,
) -> ValidatedRows:
    """Return `input_rows` parsed to the column types of `table`, with the cause of each invalid row.

    `property_parser` carries what earlier blocks of the source showed about the further columns of games and props.
    """
    schema = TABLES[table]
    errors = RowErrors()
    row_count = input_rows.num_rows
    supplied = _extract_columns(input_rows, flatten=table not in WITH_ATTRIBUTES, schema=schema)
    if (loader_causes := supplied.pop(REJECT, None)) is not None:
        errors.reject_rows(loader_causes.is_valid(), lambda row: str(loader_causes[row].as_py()))
    fallback_ids = supplied.pop(FALLBACK_ID, None)
    is_catalogue = table not in WITH_ATTRIBUTES
    if table != "players":
        supplied |= split_prices(supplied) if is_catalogue else split_ratings(supplied, source_names)
    list_columns = (values for name, values in supplied.items() if name not in ("id", "name", "description"))
    build_column = partial(
        InputColumn,
        errors=errors,
        decimal_mark=decimal_mark,
        has_semicolon_lists=is_catalogue and has_semicolon_lists(list_columns),
    )
    extra_columns = [build_column(name, supplied.pop(name)) for name in list(supplied) if name not in schema]
    if "currency" in supplied:
        supplied |= {name: strip_currency_symbols(supplied[name]) for name in _MONEY_COLUMNS if name in supplied}
    if table == "prices":
        is_removal = extract_removals(supplied, row_count)
        parsers = {**_PARSERS, **PRICE_PARSERS}
        columns = {
            name: _parse_column(build_column(name, cells), schema[name], parsers) for name, cells in supplied.items()
        }
        columns = check_price_rows(columns, is_removal, errors)
        return ValidatedRows(pa.table(columns | _resolve_game_aliases(table, columns, source_names)), errors.causes)
    cleared = _extract_cleared_restrictions(supplied, row_count)
    columns = {name: _parse_column(build_column(name, values), schema[name]) for name, values in supplied.items()}
    _check_required_columns(table, columns, row_count, errors)
    if is_catalogue:
        property_parser = property_parser or PropertyParser()
        columns |= {column.name: property_parser.parse_column(column) for column in extra_columns}
        _check_items(columns, errors)
    elif extra_columns:
        columns[ATTRIBUTES] = encode_attribute_columns(extra_columns, schema, keep_nulls=table == "players")
    if table == "events":
        output_schema = EVENT_COLUMNS | {ATTRIBUTES: pa.string()}
        columns = {
            name: columns[name] if name in columns else pa.nulls(row_count, data_type)
            for name, data_type in output_schema.items()
        }
        if (types := source_names.resolve_types(pa.table(columns))) is not None:
            columns |= {"type": types, SOURCE_TYPE: pc.replace_substring(columns["type"], CONTEXT_SUFFIX, "")}
        _check_events(columns, errors)
    columns |= _resolve_game_aliases(table, columns, source_names)
    if fallback_ids is not None:
        columns[FALLBACK_ID] = fallback_ids
    if any(cleared):
        columns[CLEARED] = pa.array(cleared)
    return ValidatedRows(pa.table(columns), errors.causes)


def _resolve_game_aliases(
    table: TableName, columns: Mapping[str, pa.Array], source_names: SourceNames
) -> dict[str, pa.Array]:
    """Return the columns that the game aliases replace or add."""
    if not source_names.game_aliases or table == "players":
        return {}
    name = "id" if table == "games" else "game"
    resolved = {name: source_names.resolve_games(columns[name])}
    return resolved | {SOURCE_GAME: columns[name]} if table == "events" else resolved


def _extract_cleared_restrictions(supplied: dict[str, pa.Array], row_count: int) -> list[list[str]]:
    """Replace each `CLEAR` or empty JSON list among the restrictions with null, and return their columns by row."""
    names = sorted(RESTRICTIONS.intersection(supplied))
    cleared: list[list[str]] = [[] for _ in range(row_count if names else 0)]
    for name in names:
        texts = format_array(supplied[name])
        if (is_cleared := pc.is_in(texts, pa.array([CLEAR, "[]"]))).true_count:
            supplied[name] = pc.if_else(is_cleared, None, texts)
            for row in pc.indices_nonzero(is_cleared).to_pylist():
                cleared[row].append(name)
    return cleared


def _extract_columns(input_rows: pa.Table, flatten: bool, schema: Mapping[str, pa.DataType]) -> dict[str, pa.Array]:
    columns = {name: get_array(input_rows, name) for name in input_rows.schema.names if name != ROW}
    while flatten and (nested := _find_struct_columns(columns, schema)):
        values = columns.pop(nested[0])
        fields = zip(values.type, values.flatten(), strict=True)
        columns |= {normalize_column_name(f"{nested[0]}_{field.name}"): part for field, part in fields}
    return columns


def _find_struct_columns(columns: Mapping[str, pa.Array], schema: Mapping[str, pa.DataType]) -> list[str]:
    return [name for name, values in columns.items() if pa.types.is_struct(values.type) and name not in schema]


def _parse_column(
    column: InputColumn, data_type: pa.DataType, parsers: Mapping[str, ColumnParser] = _PARSERS
) -> pa.Array:
    input_type = column.values.type
    if pa.types.is_nested(input_type) and (
        pa.types.is_struct(input_type)
        or pa.types.is_map(input_type)
        or not (pa.types.is_list(data_type) or column.name == "description")
    ):
        column.reject_rows(column.values.is_valid(), "is nested, where a plain value belongs")
    elif column.values.null_count < len(column.values):
        return parsers[column.name](column)
    return pa.nulls(len(column.values), data_type)


def _check_required_columns(table: TableName, columns: dict[str, pa.Array], row_count: int, errors: RowErrors) -> None:
    for name in REQUIRED[table]:
        if columns.setdefault(name, pa.nulls(row_count, pa.string())).null_count:
            errors.reject_rows(columns[name].is_null(), f"{name} is missing")


def _check_items(columns: Mapping[str, pa.Array], errors: RowErrors) -> None:
    if "name" in columns:
        is_total = pc.is_in(pc.utf8_lower(columns["id"]), pa.array(["total", "totals", "grand total", "subtotal"]))
        errors.reject_rows(
            pc.and_(is_total, columns["name"].is_null()), "this is a spreadsheet's row of totals, not an item"
        )
    for period in ("sale", "available"):
        start, end = f"{period}_from", f"{period}_until"
        if start in columns and end in columns:
            errors.reject_rows(pc.less(columns[end], columns[start]), f"{end} is before {start}")


def _check_events(columns: dict[str, pa.Array], errors: RowErrors) -> None:
    event_type = columns["type"]
    value = columns["value"]
    amount = columns["amount"]
    if columns["game"].null_count:
        errors.reject_rows(
            pc.and_(columns["prop"].is_valid(), columns["game"].is_null()), "an event about a prop needs its game"
        )
    for link_type in LINK_TYPES.intersection(event_type.unique().to_pylist()):
        _check_links(columns, link_type, errors)
    if value.null_count < len(value):
        is_play = pc.is_in(event_type, pa.array(["play", "playtime"]))
        errors.reject_rows(pc.and_(is_play, pc.less(value, 0.0)), "value is a negative number of hours")
    if amount.null_count < len(amount):
        is_negative_purchase = pc.and_(pc.equal(event_type, "purchase"), pc.less(amount, 0.0))
        errors.reject_rows(is_negative_purchase, "a purchase has a negative amount; money paid back is a refund")
        # By the source's word, as the amount is hashed into the id. `merge_source_columns` does the same for synonyms.
        columns["amount"] = remove_refund_signs(columns.get(SOURCE_TYPE, event_type), amount)


def _check_links(columns: Mapping[str, pa.Array], link_type: str, errors: RowErrors) -> None:
    """Reject the events of `link_type`, one of `LINK_TYPES`, that do not name another player."""
    is_link, player, subject = pc.equal(columns["type"], link_type), columns["player"], columns["subject"]
    subject_role, relation = ("guest's", "an alias") if link_type == "alias" else ("friend's", "a friend")
    errors.reject_rows(
        pc.and_(is_link, subject.is_null()), f"subject is missing: type {link_type} needs the {subject_role} id there"
    )
    errors.reject_rows(
        pc.and_(is_link, pc.equal(player, subject)),
        lambda row: f"player {player[row].as_py()!r} cannot be {relation} of itself: subject must be another id",
    )
