"""The `explain`, `plan`, `bundles`, `portrait` and `status` commands."""

from typing import TYPE_CHECKING, Annotated

import typer

from graphrec.cli.explore import print_feeds
from graphrec.cli.lists import (
    CountOption,
    GameOption,
    ObjectiveChoice,
    ObjectiveOption,
    StrategyOption,
    describe_removal,
    describe_terms,
    format_property,
    print_metadata,
)
from graphrec.cli.models import print_model
from graphrec.cli.request_options import NowOption, SharedOptions, add_shared_options
from graphrec.cli.terminal import (
    JsonOption,
    format_price,
    format_value,
    open_engine,
    print_json,
    print_line,
    print_table,
)

if TYPE_CHECKING:
    from graphrec.ranking.score_paths import ScorePath
    from graphrec.request_types import Explanation

app = typer.Typer()

RequiredGameOption = Annotated[str, typer.Option(help="The game whose props these are.")]


@app.command("explain")
@add_shared_options
def explain_item(
    player: str,
    item: str,
    game: GameOption = None,
    strategy: StrategyOption = "default",
    by: ObjectiveOption = ObjectiveChoice.chance,
    as_json: JsonOption = False,
    *,
    shared: SharedOptions,
) -> None:
    """Why an item is offered to a player, or why not."""
    with open_engine() as engine:
        explanation = engine.explain(
            player, item, game=game, strategy=strategy, by=by.value, **shared.to_engine_options()
        )
    if as_json:
        print_json(explanation)
        return
    print_metadata(explanation)
    if explanation.offer is None:
        print_line(f"{explanation.name} is not offered to {player}:")
        for removal in explanation.removed_by:
            print_line(f"  {describe_removal(removal)}")
    else:
        rank_text = f"number {explanation.rank}" if explanation.rank else "far down"
        score = format_value(explanation.offer.score)
        print_line(
            f"{explanation.name} is {rank_text} in {player}'s list, scored {score} by {explanation.offer.strategy}:"
        )
        for reason in (*explanation.offer.reasons, *describe_terms(explanation.offer)):
            print_line(f"  {reason}")
        if explanation.pinned_by:
            print_line(f"  Pinned by the campaign {explanation.pinned_by}")
        if last := explanation.last_shown:
            print_line(f"Number {last.rank}, {last.name}, is scored {format_value(last.score)} by {last.strategy}.")
        for name, value in explanation.offer.properties.items():
            print_line(f"{name}: {format_value(format_property(value))}")
        _print_paths(explanation)


def _print_paths(explanation: Explanation) -> None:
    if not explanation.cypher:
        return
    print_line("Paths, each with the fall in the score without its source events (a dotted edge is learned):")
    for path in explanation.paths:
        print_line(f"  {format_value(path.contribution):>9}  {_format_path(path)}")
    print_line("To draw them in Neo4j Browser:")
    print(explanation.cypher)


def _format_path(path: ScorePath) -> str:
    text = f"({path.nodes[0].name})"
    for edge, node in zip(path.edges, path.nodes[1:], strict=True):
        line = ".." if edge.learned else "-"
        arrow = f"{line}{edge.type}{line}"
        text += f" {arrow}> ({node.name})" if edge.start < edge.end else f" <{arrow} ({node.name})"
    return text


@app.command("plan")
def show_plan(
    player: str, prop: str, game: RequiredGameOption, now: NowOption = None, as_json: JsonOption = False
) -> None:
    """The parts of a prop that a player holds, those missing in buying order, and the price left."""
    with open_engine() as engine:
        plan = engine.plan(player, prop, game=game, now=now)
    if as_json:
        print_json(plan)
        return
    steps = [("held", step) for step in plan.held] + [("buy", step) for step in plan.missing]
    rows = ([state, step.count, step.id, step.name, format_price(step.price, step.currency)] for state, step in steps)
    print_table(["", "count", "id", "name", "price"], rows)
    print_line(f"Left to pay: {format_price(plan.price_left, plan.currency) or 'unknown, as a part has no price'}")


@app.command("bundles")
def suggest_bundles(
    game: RequiredGameOption,
    n: CountOption = 10,
    within: Annotated[str, typer.Option(help="Purchases less than this apart are one visit.")] = "10m",
    as_json: JsonOption = False,
) -> None:
    """Suggest bundles, from props that are bought close together."""
    with open_engine() as engine:
        suggestions = engine.bundles(game, n=n, within=within)
    if as_json:
        print_json(suggestions)
    elif suggestions:
        rows = (
            [" + ".join(bundle.names), bundle.players, bundle.lift, format_price(bundle.price, bundle.currency)]
            for bundle in suggestions
        )
        print_table(["props", "players", "lift", "price apart"], rows)
    else:
        print_line("No props are bought together much more often than by chance. A longer --within may find some.")


@app.command("portrait")
def show_player_profile(player: str, as_json: JsonOption = False) -> None:
    """A player's tastes, spending level, region and activity."""
    with open_engine() as engine:
        profile = engine.portrait(player)
    if as_json:
        print_json(profile)
    else:
        rows = (
            [name, format_value(format_property(value))]
            for name, value in vars(profile).items()
            if name != "unconverted"
        )
        print_table([player, ""], rows)
        if profile.unconverted:
            from graphrec.domain.payments import describe_unconverted

            print_line(describe_unconverted(profile.unconverted))


@app.command("status")
def show_status(as_json: JsonOption = False) -> None:
    """Counts, and the serving model."""
    with open_engine() as engine:
        status = engine.status()
    if as_json:
        print_json(status)
        return
    print_table(["players", "games", "props", "events"], [[status.players, status.games, status.props, status.events]])
    print_feeds(status.feeds)
    print_line(f"Home: {status.home}")
    print_line(f"Neo4j: {status.neo4j}")
    if status.model:
        print_model(status.model)
    else:
        print_line("No model yet: lists go by tags and popularity. Run `graphrec train`.")
