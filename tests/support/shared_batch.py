"""Lists that are computed together, as a server computes those of waiting requests."""

from graphrec.serving.tasks import DeferredResult, ListTask


def recommend_in_one_batch(engine, requests):
    """Return the list, or the error, of each of `requests`."""
    outcomes = engine.serving.run_tasks(list(map(ListTask, requests)))
    return [outcome.compute_result() if isinstance(outcome, DeferredResult) else outcome for outcome in outcomes]
