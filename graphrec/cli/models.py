"""The `train` and `models` commands."""

from typing import TYPE_CHECKING, Annotated

import typer

from graphrec.cli.terminal import JsonOption, SparkOption, open_engine, print_json, print_line, print_table
from graphrec.evaluation.report.commands import format_evaluate_command

if TYPE_CHECKING:
    from graphrec.engine.models import ListedModel
    from graphrec.home.status import ModelStatus

app = typer.Typer()
models_app = typer.Typer(name="models", help="The stored versions of the model.", no_args_is_help=True)
app.add_typer(models_app)


@app.command("train")
def train_model(
    horizon: Annotated[
        str | None,
        typer.Option(help="How far ahead props are predicted, such as 5m or 7d. Chosen from the data if not given."),
    ] = None,
    strategy: Annotated[
        list[str] | None, typer.Option(help="Fit only this, and keep the serving model's others. May be repeated.")
    ] = None,
    spark: SparkOption = None,
    as_json: JsonOption = False,
) -> None:
    """Fit all that the data allows, and serve the new model unless it is clearly worse."""
    with open_engine() as engine:
        model = engine.train(horizon=horizon, strategies=strategy or (), spark=spark)
    if as_json:
        print_json(model)
    else:
        print_model(model)


@models_app.command("list")
def list_models(as_json: JsonOption = False) -> None:
    """The latest versions, and which one serves."""
    with open_engine() as engine:
        models = engine.models.list()
    rows = (
        [
            model.number,
            model.trained_at,
            model.events,
            ", ".join(f"{part.game or 'games'} {part.validation:.3f}" for part in model.parts if part.validation),
            _describe_state(model),
        ]
        for model in models
    )
    if as_json:
        print_json(models)
    else:
        print_table(["model", "trained", "events", "validation", ""], rows)


@models_app.command("rollback")
def rollback_model(
    number: Annotated[int | None, typer.Argument(help="By default, the one before the serving model.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Serve an earlier version again."""
    with open_engine() as engine:
        model = engine.models.rollback(number)
    if as_json:
        print_json(model)
    else:
        print_line(f"Model {model.number} serves.")


@models_app.command("promote")
def promote_model(number: int, as_json: JsonOption = False) -> None:
    """Serve a version that was held back."""
    with open_engine() as engine:
        model = engine.models.promote(number)
    if as_json:
        print_json(model)
    else:
        print_line(f"Model {model.number} serves.")


def _describe_state(model: ListedModel) -> str | None:
    if model.damaged:
        return "damaged"
    if model.outdated:
        return "earlier format"
    if model.serving:
        return "serving"
    return f"held back: {model.held_back}" if model.held_back else None


def print_model(model: ModelStatus) -> None:
    """Print a model's training summary, the strategies of each catalogue, and why it was held back if it was."""
    print_line(f"Model {model.number}: trained on {model.events:,} events in {model.seconds:,.0f} s.")
    for part in model.parts:
        horizon = f", {part.horizon} ahead" if part.horizon else ""
        catalogue_label = "Games" if part.game is None else f"Props of {part.game}{horizon}"
        print_line(f"{catalogue_label}: {', '.join(part.strategies)}.")
        if part.validation is not None:
            print_line(
                f"  Validation NDCG {part.validation:.3f}, for comparing versions. "
                f"`{format_evaluate_command(part.game)}` compares the default with a baseline."
            )
        for note in part.notes:
            print_line(f"  {note}")
    if model.held_back:
        print_line(f"Held back, so the last model still serves. {model.held_back}")
        print_line(f"To serve it all the same, run: graphrec models promote {model.number}")
