"""The `recommend`, `similar`, `cart`, `rerank` and `shelves` commands."""

import sys
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from graphrec.cli.request_options import SharedOptions, add_shared_options
from graphrec.cli.terminal import (
    JsonOption,
    SparkOption,
    format_price,
    format_value,
    open_engine,
    print_json,
    print_line,
    print_table,
)
from graphrec.errors import InputError

if TYPE_CHECKING:
    from graphrec.ranking.offers import Offer
    from graphrec.request_types import ListResponse, Recommendations, Removal, Reranking

app = typer.Typer()


class ObjectiveChoice(StrEnum):
    """The values of `--by`. The module that defines them for the engine is too slow to import for `--help`."""

    chance = "chance"
    revenue = "revenue"


CountOption = Annotated[int, typer.Option("-n", help="How many items.")]
_OffsetOption = Annotated[int, typer.Option(min=0, help="How many of the top items to skip, for a further page.")]
GameOption = Annotated[str | None, typer.Option(help="Rank this game's props, not games.")]
StrategyOption = Annotated[str, typer.Option(help="Such as popular, hybridrank or miml.")]
_ItemStrategyOption = Annotated[str, typer.Option(help="An item-to-item strategy, such as hybridrank.")]
_PlayerArgument = Annotated[str | None, typer.Argument(help="A player's id.")]
_PlayerOption = Annotated[str | None, typer.Option(help="A player's id. Leave it out for a visitor.")]
_ItemsArgument = Annotated[list[str], typer.Argument(help="The ids of games, or with --game, of props.")]
ObjectiveOption = Annotated[
    ObjectiveChoice, typer.Option(help="Rank props by probability of purchase or by expected revenue.")
]


@app.command("recommend")
@add_shared_options
def recommend_items(
    player: _PlayerArgument = None,
    game: GameOption = None,
    n: CountOption = 10,
    offset: _OffsetOption = 0,
    strategy: StrategyOption = "default",
    by: ObjectiveOption = ObjectiveChoice.chance,
    no_reasons: Annotated[bool, typer.Option("--no-reasons", help="Leave out the reasons, which is quicker.")] = False,
    all_players: Annotated[bool, typer.Option("--all", help="Every player's list, into --out or the graph.")] = False,
    out: Annotated[Path | None, typer.Option(help="A .csv or .parquet file, for --all.")] = None,
    write_graph: Annotated[
        bool, typer.Option("--write-graph", help="For --all: store the lists as RECOMMENDED edges.")
    ] = False,
    players_file: Annotated[Path | None, typer.Option(help="For --all: only the players in this file.")] = None,
    columns: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME,...",
            help="For --all: add any of name, price, currency, reasons, reason_codes, strategy, popup and the item "
            "properties.",
        ),
    ] = None,
    spark: SparkOption = None,
    as_json: JsonOption = False,
    *,
    shared: SharedOptions,
) -> None:
    """Games for a player, or with --game, that game's props."""
    is_single_list = player is not None or bool(shared.liked or shared.event)
    if all_players != (out is not None or write_graph) or all_players == is_single_list:
        raise InputError("Name a PLAYER, or give --liked or --event, or use --all with --out FILE or --write-graph.")
    for name, value in {"--spark": spark, "--players-file": players_file, "--columns": columns}.items():
        if value is not None and not all_players:
            raise InputError(f"{name} is for --all, not for one player's list.")
    options: dict[str, Any] = {
        "game": game,
        "n": n,
        "offset": offset,
        "strategy": strategy,
        "by": by.value,
        **shared.to_engine_options(),
    }
    if all_players:
        with open_engine() as engine:
            engine.recommend_all(
                players_file=players_file,
                columns=columns or (),
                out=out,
                spark=spark,
                write_graph=write_graph,
                **options,
            )
        if as_json:
            print_json({"out": out, "write_graph": True} if write_graph else {"out": out})
        else:
            targets = [str(out)] * (out is not None) + ["the lists as RECOMMENDED edges"] * write_graph
            print_line(f"Wrote {' and '.join(targets)}.")
        return
    with open_engine() as engine:
        recommendations = engine.recommend(player, with_reasons=not no_reasons, **options)
    _print_list(recommendations, as_json, offset)


@app.command("similar")
@add_shared_options
def find_similar_items(
    item: Annotated[str, typer.Argument(help="The id of a game, or with --game, of a prop.")],
    game: GameOption = None,
    n: CountOption = 10,
    offset: _OffsetOption = 0,
    player: _PlayerOption = None,
    strategy: _ItemStrategyOption = "default",
    as_json: JsonOption = False,
    *,
    shared: SharedOptions,
) -> None:
    """Games like one game, or props like one prop."""
    with open_engine() as engine:
        result = engine.similar(
            item, game=game, n=n, offset=offset, player=player, strategy=strategy, **shared.to_engine_options()
        )
    _print_list(result, as_json, offset)


@app.command("cart")
@add_shared_options
def find_cart_items(
    items: _ItemsArgument,
    game: GameOption = None,
    n: CountOption = 10,
    offset: _OffsetOption = 0,
    player: _PlayerOption = None,
    strategy: _ItemStrategyOption = "default",
    as_json: JsonOption = False,
    *,
    shared: SharedOptions,
) -> None:
    """What is bought together with the items in a cart."""
    with open_engine() as engine:
        result = engine.cart(
            items, game=game, n=n, offset=offset, player=player, strategy=strategy, **shared.to_engine_options()
        )
    _print_list(result, as_json, offset)


@app.command("rerank")
@add_shared_options
def rerank_items(
    items: _ItemsArgument,
    game: GameOption = None,
    player: _PlayerOption = None,
    scores: Annotated[
        str | None, typer.Option(metavar="NUMBER,...", help="Your own, one for each item, on any scale.")
    ] = None,
    score_weight: Annotated[
        float | None, typer.Option(min=0, max=1, help="Of --scores, against the player's order. By default, half.")
    ] = None,
    keep_unknown: Annotated[bool, typer.Option("--keep-unknown", help="List an unknown item as ineligible.")] = False,
    with_reasons: Annotated[bool, typer.Option("--with-reasons", help="Give each item's reasons.")] = False,
    strategy: StrategyOption = "default",
    by: ObjectiveOption = ObjectiveChoice.chance,
    as_json: JsonOption = False,
    *,
    shared: SharedOptions,
) -> None:
    """Your own items, such as search results, in a player's order."""
    from graphrec.request_types import DEFAULT_SCORE_WEIGHT

    try:
        score_values = None if scores is None else list(map(float, scores.split(",")))
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--scores") from None
    with open_engine() as engine:
        result = engine.rerank(
            items,
            scores=score_values,
            score_weight=DEFAULT_SCORE_WEIGHT if score_weight is None else score_weight,
            game=game,
            player=player,
            strategy=strategy,
            by=by.value,
            keep_unknown=keep_unknown,
            with_reasons=with_reasons,
            **shared.to_engine_options(),
        )
    _print_list(result, as_json)


@app.command("shelves")
@add_shared_options
def show_shelves(
    player: _PlayerArgument = None, n: CountOption = 5, as_json: JsonOption = False, *, shared: SharedOptions
) -> None:
    """A store page: titled shelves, with no game twice."""
    with open_engine() as engine:
        page = engine.shelves(player, n=n, **shared.to_engine_options())
    if as_json:
        print_json(page)
        return
    for shelf in page.shelves:
        _print_offers(shelf.items, shelf.title)
        print()
    print_metadata(page)


def format_property(value: object) -> object:
    """Return the value of an item property for display: a list as comma-separated text, and others unchanged."""
    return ", ".join(map(str, value)) if isinstance(value, list | tuple) else value


def _print_list(result: Recommendations | Reranking, as_json: bool, offset: int = 0) -> None:
    if as_json:
        print_json(result)
    else:
        if result.items or not result.show_own_shop:
            _print_offers(result.items, offset=offset)
        print_metadata(result)


def print_metadata(response: ListResponse) -> None:
    """Print the campaigns, the experiment or the holdout that shaped `response`, and its warnings."""
    if response.holdout:
        print_line("This player is in the global holdout, and sees the studio's own shop.")
    elif response.show_own_shop:
        subject = f"The experiment {response.experiment}" if not response.campaigns else "A campaign"
        print_line(f"{subject} has this player see the studio's own shop.")
    if response.campaigns:
        print_line(f"Campaigns: {', '.join(response.campaigns)}")
    for warning in response.warnings:
        print(f"graphrec: {format_value(warning)}", file=sys.stderr)


def describe_terms(offer: Offer) -> list[str]:
    """Return a phrase for each of the offer's purchase limit, end and shortfall, where it has one."""
    phrases = [] if offer.remaining_purchases is None else [f"{offer.remaining_purchases:,} left"]
    if offer.expires_at:
        phrases.append(f"ends {format_value(offer.expires_at)}")
    if offer.is_affordable is False:
        phrases.append(f"affordable with {offer.top_up_pack}" if offer.top_up_pack else "not affordable")
    return phrases


def describe_removal(removal: Removal) -> str:
    """Return why a rule excludes an item, with its facts and its name."""
    facts = f": {removal.facts}" if removal.facts else ""
    return f"{removal.why}{facts} ({removal.rule})"


def _print_offers(offers: Sequence[Offer], title: str | None = None, offset: int = 0) -> None:
    if offset and not offers:
        print_line(f"The list has no more than {offset:,} items.")
        return
    if not offers:
        print_line("Nothing may be offered. `graphrec status` shows what is loaded, and `graphrec explain` says why.")
        return
    rows = (
        [
            rank,
            offer.id,
            f"{offer.name} (pop-up)" if offer.popup else offer.name,
            format_price(offer.price, offer.currency),
            offer.score,
            offer.strategy,
            _describe_offer(offer),
            *map(format_property, offer.properties.values()),
        ]
        for rank, offer in enumerate(offers, start=offset + 1)
    )
    print_table(["", "id", "name", "price", "score", "strategy", "why", *offers[0].properties], rows, title)


def _describe_offer(offer: Offer) -> str:
    """Return the offer's reasons, or the rules that make it ineligible."""
    from graphrec.request_types import RerankedOffer

    removals = offer.removed_by if isinstance(offer, RerankedOffer) else ()
    return "; ".join([*offer.reasons, *describe_terms(offer), *map(describe_removal, removals)])
