"""Choosing, from the names of a source's columns, which of them supply each column of a table."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from graphrec.domain.event_types import HOLDING_TYPES, ITEM_TYPES
from graphrec.domain.schema import TableName
from graphrec.ingest.column_names import (
    find_price_list_column,
    get_price_currency,
    get_role,
    is_friend_list,
    is_steam_id,
    rank_columns,
    strip_recbole_type,
)
from graphrec.ingest.column_options import ColumnOptions, format_flag
from graphrec.ingest.schema import REQUIRED, TABLES

_KEY_COLUMNS = frozenset({"id", "player", "game", "prop", "type", "time"})
_NAME_ROLES = ("name", "game_name", "prop_name", "item_name", "title")
_ID_ROLES: Mapping[TableName, tuple[str, ...]] = {
    "games": ("game", "item"),
    "props": ("prop", "item"),
    "players": ("player",),
}
_PAYMENT_TYPES = frozenset({"purchase", "refund"})
_PLAY_TYPES = frozenset({"play", "playtime"})
_TYPED_ROLES = {
    "rating": ("value", frozenset({"review"})),
    "hours": ("value", _PLAY_TYPES),
    "minutes": ("value", _PLAY_TYPES),
    "quantity": ("quantity", HOLDING_TYPES),
    "amount": ("amount", _PAYMENT_TYPES),
    "currency": ("currency", _PAYMENT_TYPES),
}
"""The roles that supply a column only in events of some types: a `rating` on `match_end` is an attribute."""
_INDEX_COLUMN = re.compile(r"unnamed:_\d+")
_EXPLICIT_RANK = -1


@dataclass(frozen=True)
class ColumnRule:
    """The renamed source columns that supply one column. In each row, the first that has a value is used."""

    role: str
    target: str
    sources: tuple[str, ...]
    competitors: tuple[str, ...] = ()
    """Those of `sources` that rank equally, if there are several. They must agree wherever they have values."""
    event_types: frozenset[str] | None = None
    """If set, the rule applies only to events of these types. In other events, `sources` stay attributes."""

    @property
    def replaces_target(self) -> bool:
        """Whether a source column that is named `target` is renamed to `source_<target>`, rather than filled in."""
        return self.event_types is None and self.role != "date"


@dataclass(frozen=True)
class ColumnPlan:
    """How a source's columns become those of a table: `renames`, then `constants`, then `rules` in order."""

    renames: Mapping[str, str]
    """The name of each source column before `rules` apply. An empty name drops the column."""
    constants: Mapping[str, str] = field(default_factory=dict)
    separators: Mapping[str, str] = field(default_factory=dict)
    """By renamed column. An empty separator is that of a RecBole sequence."""
    rules: tuple[ColumnRule, ...] = ()
    implied_type: str | None = None
    """The type of events that have none, where the source's name or its other columns state it."""

    @property
    def is_identity(self) -> bool:
        """Whether the source's columns are used as they are."""
        has_rename = any(name != new_name for name, new_name in self.renames.items())
        return not (has_rename or self.constants or self.separators or self.rules or self.implied_type)

    @property
    def supplied_columns(self) -> set[str]:
        """The names that are present after `renames` and `constants`, with the roles and targets of `rules`."""
        rule_names = (name for rule in self.rules for name in (rule.role, rule.target))
        return {*self.renames.values(), *self.constants, *rule_names}

    @property
    def rule_sources(self) -> set[str]:
        """The renamed columns that `rules` read."""
        return {name for rule in self.rules for name in rule.sources}

    @property
    def replaced_columns(self) -> tuple[str, ...]:
        """The source's columns that are not stored under their own names."""
        sources = self.rule_sources
        return tuple(name for name, new_name in self.renames.items() if name != new_name or name in sources)

    def get_target(self, name: str) -> str:
        """Return the column that the source's column `name` supplies, or else its new name."""
        new_name = self.renames.get(name, name)
        return next((rule.target for rule in self.rules if new_name in rule.sources), new_name)

    def get_source_column(self, target: str) -> str:
        """Return the name of the source's best column for the table's column `target`."""
        return self.get_source_name(next((rule.sources[0] for rule in self.rules if rule.target == target), target))

    def get_source_name(self, renamed_column: str) -> str:
        """Return the name that the source gives to `renamed_column`."""
        return next((name for name, new_name in self.renames.items() if new_name == renamed_column), renamed_column)


@lru_cache(maxsize=256)
def plan_columns(names: tuple[str, ...], table: TableName | None, options: ColumnOptions) -> ColumnPlan:
    """Return the plan for a source of `table` with the normalised column `names`. Raise `ValueError` for a clash.

    If `table` is None, as for the input of a loader, only `options` apply.
    """
    constants = {name: value for name, value in options.constants if table is None or _is_settable(name, table)}
    mapped_names = {name for name in names if strip_recbole_type(name) in dict(options.renames)}
    explicit_names = {*constants, *map(options.rename_column, mapped_names)} - {""}
    is_native = table is not None and all(name in names for name in REQUIRED[table])
    renames = {}
    for name in names:
        new_name = options.rename_column(name) if table or name in mapped_names else name
        if new_name in constants:
            new_name = ""
        elif new_name in explicit_names and name not in mapped_names:
            new_name = f"source_{new_name}"
        renames[name] = "" if table and not is_native and _INDEX_COLUMN.fullmatch(new_name) else new_name
    rules: list[ColumnRule] = []
    if table:
        chooser = _RuleChooser([*filter(None, renames.values()), *constants], explicit_names, is_native)
        choosers = {"events": chooser.choose_event_rules, "prices": chooser.choose_price_rules}
        rules = choosers[table]() if table in choosers else chooser.choose_entity_rules(table)
        has_own_type = any(get_role(name)[0] == "type" for name in renames.values())
        is_friend_type = constants.get("type", "friend") in ("friend", "unfriend") and not has_own_type
        if table == "events" and is_friend_type and is_friend_list(chooser.names):
            constants.setdefault("type", "friend")
            rules += chooser.choose_friend_rules()
    replaced_names = {rule.target for rule in rules if rule.replaces_target}
    replaced_names.difference_update(*(rule.sources for rule in rules))
    renames |= {name: f"source_{new_name}" for name, new_name in renames.items() if new_name in replaced_names}
    _check_distinct_names(renames)
    for rule in rules:
        if rule.role == "price" and (currency := get_price_currency(rule.sources[0])):
            constants |= {} if rank_columns([*renames.values(), *constants], "currency") else {"currency": currency}
    return ColumnPlan(renames, constants, _plan_separators(renames, rules, options, table), tuple(rules))


def check_required_columns(plan: ColumnPlan, table: TableName, header: str, has_implied_type: bool) -> None:
    """Raise `ValueError`, quoting `header` and a flag, if `plan` lacks a column that `table` requires."""
    supplied = plan.supplied_columns
    if has_implied_type or supplied & {"rating", "hours", "minutes"}:
        supplied.add("type")
    if table == "prices" and "item" in supplied:
        supplied.add("game")
    if missing := [name for name in REQUIRED[table] if name not in supplied]:
        target = {"games": "item", "props": "item"}.get(table, "player") if missing[0] == "id" else missing[0]
        advice = {
            "type": ", or say what every row is with --set type=purchase, --set type=view or the like",
            "game": ", or give every row one with --set game=ID",
            "currency": ", or give every row one with --set currency=CODE",
        }.get(missing[0], "")
        raise ValueError(
            f"there is no column {' or '.join(missing)} among {header}; "
            f"name it with {format_flag('map', 'COLUMN', target)}{advice}"
        )


@dataclass(frozen=True)
class _RuleChooser:
    """Ranks the renamed columns `names` of one source. `explicit_names` come from options, and outrank the others."""

    names: Sequence[str]
    explicit_names: Collection[str]
    is_native: bool
    """Whether the source has its required columns under graphrec's own names.

    Its other columns are attributes, which are hashed into stored event ids. So they are mapped only where an event
    would otherwise lose its meaning.
    """

    def choose_event_rules(self) -> list[ColumnRule]:
        keys = {role: self._choose_rule(role, role) for role in ("player", "type", "time", "game", "prop")}
        item = None if keys["prop"] else self._choose_rule("item", "game")
        if not (keys["game"] or item):
            name_roles = ("game_name",) if self.is_native or keys["prop"] else ("game_name", "item_name", "title")
            keys["game"] = next(filter(None, (self._choose_rule(role, "game") for role in name_roles)), None)
        if keys["game"] and not (keys["prop"] or item):
            keys["prop"] = self._choose_rule("prop_name", "prop")
        rules = list(keys.values())
        if item:
            event_types = ITEM_TYPES if self.is_native and item.sources[0] not in self.explicit_names else None
            rules.append(ColumnRule("item", "prop", item.sources, item.competitors, event_types))
        if "time" in self.names and (dates := [name for name in rank_columns(self.names, "time") if "date" in name]):
            rules.append(ColumnRule("date", "time", (dates[0],)))
        for role, target in (("event_id", "id"), ("value", "value"), ("text", "text")):
            rule = self._choose_rule(role, target, (role, target))
            rules.append(rule if rule and (not self.is_native or rule.sources[0] in self.explicit_names) else None)
        for role, (target, event_types) in _TYPED_ROLES.items():
            rule = self._choose_rule(role, target)
            if not rule or (role == "currency" and self.is_native and not rank_columns(self.names, "amount")):
                continue
            is_explicit = rule.sources[0] in self.explicit_names
            is_vague = role != "rating" and get_role(rule.sources[0])[1] > 1  # such as `playtime`, which has no unit
            if is_explicit or not (self.is_native and is_vague):
                rules.append(rule if is_explicit and role == target else replace(rule, event_types=event_types))
        return [rule for rule in rules if rule and rule.sources != (rule.target,)]

    def choose_friend_rules(self) -> list[ColumnRule]:
        since = None if rank_columns(self.names, "time") else self._choose_rule("friend_since", "time")
        return [rule for rule in (self._choose_rule("friend", "subject"), since) if rule]

    def choose_entity_rules(self, table: TableName) -> list[ColumnRule]:
        rules = [self._choose_rule("id", "id", ("id", *_ID_ROLES[table]))]
        if table == "games" and not rules[0] and (steam_ids := tuple(filter(is_steam_id, self.names))):
            rules.append(ColumnRule("id", "id", steam_ids))
        for column in TABLES[table]:
            if column not in ("id", "name"):
                rules.append(self._choose_rule(column, column))
        if table != "players":
            rules.append(self._choose_name_rule(table))
        return [rule for rule in rules if rule and rule.sources != (rule.target,)]

    def choose_price_rules(self) -> list[ColumnRule]:
        """Raise `ValueError` for an `id` beside a game column and no prop, since a database may number its rows."""
        rules = {}
        for column in TABLES["prices"]:
            if rule := self._choose_rule(column, column):
                rules[column] = rule
            elif name := find_price_list_column(self.names, column):
                rules[column] = ColumnRule(column, column, (name,))
        if "prop" not in rules:
            if item := self._choose_rule("item", "game"):
                rules["prop"] = replace(item, target="prop")
            elif "id" in self.names:
                if "game" in rules and "game" not in self.explicit_names:
                    raise ValueError(
                        "the column id of a price could name a prop or number the row; "
                        f"choose with {format_flag('map', 'id', 'prop')} or {format_flag('map', 'id', '')}"
                    )
                rules["prop"] = ColumnRule("item", "prop", ("id",))
        return [rule for rule in rules.values() if rule.sources != (rule.target,)]

    def _choose_name_rule(self, table: TableName) -> ColumnRule | None:
        """Names are only displayed, so several never compete: each fills the gaps of those before it."""
        other_role = "prop_name" if table == "games" else "game_name"
        sources = [name for role in _NAME_ROLES if role != other_role for name in rank_columns(self.names, role)]
        if explicit_sources := [name for name in sources if name in self.explicit_names]:
            sources = explicit_sources[:1]
        elif self.is_native and "name" in sources:
            return None
        return ColumnRule("name", "name", tuple(sources)) if sources else None

    def _choose_rule(self, role: str, target: str, roles: Sequence[str] = ()) -> ColumnRule | None:
        """Return the rule of the best columns that have one of `roles`, by default `role`, or None if there is none."""
        ranks = rank_columns(dict.fromkeys(self.names), *(roles or (role,)))
        for name, rank in ranks.items():
            if name in self.explicit_names:
                ranks[name] = _EXPLICIT_RANK
            elif name == target and (self.is_native or target not in _KEY_COLUMNS or role == "event_id"):
                ranks[name] = 0
            elif name == target or role != "rating":
                ranks[name] = max(rank, 1)
        best_rank = min(ranks.values(), default=0)
        sources = tuple(name for name, rank in ranks.items() if rank == best_rank)
        return ColumnRule(role, target, sources, sources if len(sources) > 1 else ()) if sources else None


def _is_settable(name: str, table: TableName) -> bool:
    """Return False for a column of other tables only, so that `--set game=ID` skips a file of games."""
    role = get_role(name)[0]
    tables = [other for other, columns in TABLES.items() if role in columns]
    return table in tables or (not tables and (table == "events" or role not in ("item", *_TYPED_ROLES)))


def _check_distinct_names(renames: Mapping[str, str]) -> None:
    sources: dict[str, str] = {}
    for name, new_name in renames.items():
        if new_name and sources.setdefault(new_name, name) != name:
            raise ValueError(f"the columns {sources[new_name]} and {name} would both be named {new_name}")


def _plan_separators(
    renames: Mapping[str, str], rules: Sequence[ColumnRule], options: ColumnOptions, table: TableName | None
) -> dict[str, str]:
    targets = {name: rule.target for rule in rules for name in rule.sources}
    given_separators = dict(options.separators)
    separators = {}
    for name, new_name in renames.items():
        spellings = (strip_recbole_type(name), new_name, targets.get(new_name), get_role(new_name)[0])
        if separator := next((given_separators[key] for key in spellings if key in given_separators), None):
            separators[new_name] = separator
        elif table and name.endswith("_seq") and name != new_name and not _is_unsplit_sequence(new_name, table):
            separators[new_name] = ""
    return separators


def _is_unsplit_sequence(name: str, table: TableName) -> bool:
    """Return True if the RecBole sequence `name` is of words, or is an attribute, and so is not split."""
    return table in ("events", "players") or get_role(name)[0] in (*_NAME_ROLES, "description", "time")
