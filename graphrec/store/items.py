"""Writing catalogue items as nodes with their tags and links.

Each column that a row supplies replaces the stored value. A row is rejected if it would make a tree cyclic or too deep,
or if its embedding has another length than the catalogue's.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from graphrec.domain.contents import (
    DESCRIPTION,
    EMBEDDING,
    EMBEDDING_DTYPE,
    Content,
    compute_content_digest,
    encode_embedding,
)
from graphrec.domain.item_row import Item
from graphrec.domain.schema import GAME_COLUMNS, PROP_COLUMNS, Batch, BatchWriteResult, ItemKey, get_supplied_values
from graphrec.domain.trees import find_invalid_trees
from graphrec.store.game_matching import match_games
from graphrec.store.graph import WriteTransaction
from graphrec.store.item_nodes import DEFAULT_ITEM, FIELDS_BY_LINK_TYPE, parse_node, serialize_item
from graphrec.store.merged_values import select_row_properties, separate_values

type _Row = dict[str, Any]


class _StoredRows(NamedTuple):
    """What some catalogue rows have stored. Each mapping is by id."""

    items: dict[str, Item]
    """With only the tags and links that loads made."""
    user_edges: dict[str, set[tuple[str, str]]]
    """The (group, name) of the tags, and the (type, id) of the links, that a user made."""
    merged_ids: set[str]


def write_items(transaction: WriteTransaction, batch: Batch) -> BatchWriteResult:
    """Merge each row into its stored item, and return the counts. Items with a rejected row are flagged `rejected`."""
    by_game: defaultdict[str | None, dict[int, _Row]] = defaultdict(dict)
    for row_index, row in enumerate(_convert_rows(batch.rows)):
        game = row.pop("game") if batch.table == "props" else None
        by_game[game][row_index] = get_supplied_values(row)
    outcomes = Counter[str]()
    rejections: list[tuple[int, str]] = []
    rejected_items = list(batch.rejected_items)
    for game, rows in by_game.items():
        stored_rows = _read_stored_rows(transaction, game, {row["id"] for row in rows.values()})
        stored = stored_rows.items
        items = dict(stored)
        row_outcomes = []
        contents: defaultdict[str, dict[str, Content]] = defaultdict(dict)
        for row in rows.values():
            before = items.get(row["id"], DEFAULT_ITEM)
            if batch.fills_missing:
                after = _fill_missing_values(before, row)
            else:
                after = _merge_row(before, row, batch, contents[row["id"]])
                after = _omit_user_edges(after, before, stored_rows.user_edges.get(row["id"]))
            items[row["id"]] = after
            outcome = "known" if after == before else "updated" if before.listed else "new"
            row_outcomes.append((row["id"], outcome))
        changed = {id: item for id, item in items.items() if item != stored.get(id)}

        errors = (
            _find_embedding_errors(transaction, game, items, stored) if EMBEDDING in batch.rows.schema.names else {}
        )
        errors |= _find_link_errors(transaction, game, {id: changed[id] for id in changed if id not in errors}, stored)
        rejections += [(row_index, errors[row["id"]]) for row_index, row in rows.items() if row["id"] in errors]
        rejected_items += (ItemKey(game, id) for id in errors)
        outcomes.update(outcome for id, outcome in row_outcomes if id not in errors)
        _replace_items(
            transaction, game, [item for id, item in changed.items() if id not in errors], stored_rows, contents
        )
    _flag_rejected_items(transaction, rejected_items)
    return BatchWriteResult(
        outcomes["new"], outcomes["known"], rejected=tuple(sorted(rejections)), updated=outcomes["updated"]
    )


def update_items(
    transaction: WriteTransaction, game: str | None, ids: Iterable[str], update: Callable[[Item], Item]
) -> None:
    """Replace each of `ids`, among the games or the props of `game`, with the result of `update` for its stored row.

    An item that is not stored is passed as an empty, unlisted one.
    """
    ids = sorted(set(ids))
    stored = _read_stored_rows(transaction, game, ids)
    items = (stored.items.get(id) or replace(DEFAULT_ITEM, id=id) for id in ids)
    changed = [updated for item in items if (updated := update(item)) != item]
    _replace_items(transaction, game, changed, stored, {})


def _convert_rows(table: pa.Table) -> list[_Row]:
    """Return the rows as dictionaries. An embedding becomes bytes, which are a tenth of the size of Python floats."""
    if EMBEDDING in table.schema.names:
        embeddings = [encode_embedding(cell.values.to_numpy()) if cell.is_valid else None for cell in table[EMBEDDING]]
        table = table.drop_columns(EMBEDDING).append_column(EMBEDDING, pa.array(embeddings, pa.large_binary()))
    rows: list[_Row] = table.to_pylist()
    return rows


def _flag_rejected_items(transaction: WriteTransaction, keys: list[ItemKey]) -> None:
    ids_by_game = defaultdict(set)
    for game, id in keys:
        ids_by_game[game].add(id)
    for game, ids in ids_by_game.items():
        update_items(transaction, game, ids, partial(replace, rejected=True))


def _read_stored_rows(transaction: WriteTransaction, game: str | None, ids: Iterable[str]) -> _StoredRows:
    stored = _StoredRows({}, {}, set())
    [[entries]] = transaction.run_query("read/item_rows", selection={"game": game, "ids": list(ids)})
    for id, nodes, tags, links in entries:
        properties = dict(nodes[0])
        if len(nodes) > 1:
            properties = select_row_properties(id, properties, dict(nodes[1]))
            stored.merged_ids.add(id)
        loaded_tags, loaded_links = ([edge for edge in edges if edge[-1]] for edges in (tags, links))
        stored.items[id] = parse_node(properties, loaded_tags, loaded_links).item
        stored.user_edges[id] = {(str(edge[0]), str(edge[1])) for edge in (*tags, *links) if not edge[-1]}
    return stored


def _omit_user_edges(item: Item, stored: Item, user_edges: set[tuple[str, str]] | None) -> Item:
    """Return `item` without the new tags and links that a user has made already, so that none gets a second edge."""
    if not user_edges:
        return item

    def select_new(kind: str, names: tuple[str, ...], stored_names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for name in names if name in stored_names or (kind, name) not in user_edges)

    tags = {group: select_new(group, names, stored.tags.get(group, ())) for group, names in item.tags.items()}
    links: _Row = {
        field: select_new(type, getattr(item, field), getattr(stored, field))
        for type, field in FIELDS_BY_LINK_TYPE.items()
    }
    return replace(item, tags={group: names for group, names in tags.items() if names}, **links)


def _fill_missing_values(item: Item, row: _Row) -> Item:
    """Return `item` with the row's name and price where it has none. A price in another currency is not taken."""
    item = replace(item, id=row["id"], name=item.name or row.get("name"))
    currency = row.get("currency") or item.currency
    if item.price is None and row.get("price") is not None and item.currency in (None, currency):
        return replace(item, price=row["price"], currency=currency)
    return item


def _merge_row(item: Item, row: _Row, batch: Batch, contents: dict[str, Content]) -> Item:
    """Return `item` with the values of `row`, and put the row's texts and embedding into `contents`."""
    columns = PROP_COLUMNS if batch.table == "props" else GAME_COLUMNS
    values: _Row = {"listed": True, "rejected": False}
    # A column replaces its value of any type, including the tags of a release that stored every column as tags.
    tags = {name: names for name, names in item.tags.items() if name not in row and name not in batch.renamed_columns}
    properties = {name: value for name, value in item.properties.items() if name not in row}
    digests = {name: digest for name, digest in item.content_digests.items() if name not in row}
    for name, value in row.items():
        if name in (DESCRIPTION, EMBEDDING) or name not in columns:
            match _unpack_cell(value):
                case "tags", names if names:
                    tags[name] = tuple(sorted(set(names)))
                case "text", content:
                    contents[name], digests[name] = content, compute_content_digest(content)
                case "number", number:
                    properties[name] = int(number) if number.is_integer() else number
                case "date" | "boolean" | "url", scalar:
                    properties[name] = scalar
        elif value is None:
            values[name] = getattr(DEFAULT_ITEM, name)
        else:
            values[name] = tuple(sorted(value)) if isinstance(value, list) else value
    if EMBEDDING in row:
        values["embedding_length"] = len(row[EMBEDDING] or b"") // EMBEDDING_DTYPE.itemsize or None
    if values.get("edition_of") == (row["id"],):
        values["edition_of"] = ()  # Exports often give a base game its own id.
    merged = replace(item, tags=tags, properties=properties, content_digests=digests, **values)
    if "match_key" in row:
        return replace(merged, matched_by=batch.loader if merged.match_key else None)
    return merged


def _unpack_cell(cell: Any) -> tuple[str, Any]:
    """Return the type and the value of a cell of the description, the embedding or a further column of a `Batch`."""
    if isinstance(cell, dict):
        return next((cell_type, value) for cell_type, value in cell.items() if value is not None)
    return "text" if isinstance(cell, str | bytes) else "tags", cell


def _find_embedding_errors(
    transaction: WriteTransaction, game: str | None, items: dict[str, Item], stored: dict[str, Item]
) -> dict[str, str]:
    """Return, by id, the rejection reason of each of `items` whose embedding has another length than the catalogue's.

    That is the length of the other stored items. Without any, it is the commonest among `items`, and in a tie the
    length that they had.
    """
    lengths = Counter(item.embedding_length for item in items.values() if item.embedding_length)
    if not lengths:
        return {}
    if rows := transaction.run_query("read/embedding_length", game=game, ids=list(items)):
        expected_length = rows[0][0]
    else:
        stored_lengths = {item.embedding_length for item in stored.values()}
        expected_length = max(lengths, key=lambda length: (lengths[length], length in stored_lengths))
    return {
        id: f"the embedding of {id!r} has length {item.embedding_length}, and the catalogue's have length "
        f"{expected_length}; to change that, first load the column empty for every item"
        for id, item in items.items()
        if item.embedding_length not in (None, expected_length)
    }


def _find_link_errors(
    transaction: WriteTransaction, game: str | None, changed: dict[str, Item], stored: dict[str, Item]
) -> dict[str, str]:
    """Return, by id, the rejection reason of each changed item that would make a tree cyclic or too deep."""
    link_errors: dict[str, str] = {}
    if not any(getattr(item, field) for item in changed.values() for field in FIELDS_BY_LINK_TYPE.values()):
        return link_errors
    links = transaction.run_query("read/links", game=game)[0][0]
    while True:
        previous_count = len(link_errors)
        for type, field in FIELDS_BY_LINK_TYPE.items():
            relinked = {
                id: getattr(item, field)
                for id, item in changed.items()
                if id not in link_errors and getattr(item, field) != getattr(stored.get(id, DEFAULT_ITEM), field)
            }
            edges = [(id, target) for link_type, id, target in links if link_type == type and id not in relinked]
            tree_errors = find_invalid_trees(
                edges + [(id, target) for id, targets in relinked.items() for target in targets]
            )
            # Extending a leaf makes the root too deep, and the root may not be among the changed items.
            invalid_ids = tree_errors.keys() & relinked.keys() or (relinked.keys() if tree_errors else ())
            link_errors |= {
                id: f"its {field} would make {tree_errors.get(id) or min(tree_errors.values())}" for id in invalid_ids
            }
        if len(link_errors) == previous_count:
            return link_errors


def _replace_items(
    transaction: WriteTransaction,
    game: str | None,
    items: list[Item],
    stored: _StoredRows,
    contents: Mapping[str, Mapping[str, Content]],
) -> None:
    """Write `items`, and merge or split the games that this affects. `contents` is by item id."""
    if not items:
        return
    previous_items = [stored.items.get(item.id, DEFAULT_ITEM) for item in items]
    rows = [
        serialize_item(item, previous, contents.get(item.id, {}))
        for item, previous in zip(items, previous_items, strict=True)
    ]
    ids = {item.id for item in items} | {link[1] for row in rows for link in row["links"]}
    tags = {tag for row in rows for tag in row["tags"]}
    merged_ids = stored.merged_ids.intersection(item.id for item in items)
    separate_values(transaction, merged_ids)
    transaction.run_update("write/items", batch={"game": game, "rows": rows, "ids": sorted(ids), "tags": sorted(tags)})
    if game is None:
        previous_keys = {item.match_key for item in previous_items if item.match_key}
        match_games(transaction, merged_ids | {item.id for item in items if item.match_key}, previous_keys, merged_ids)
    elif not ids <= stored.items.keys():
        match_games(transaction, [game])
    if removed_tags := {tag for row in rows for tag in row["removed_tags"]} - tags:
        transaction.run_update("write/unused_tags", tags=sorted(removed_tags))
