"""Game and in-game prop recommendations on Neo4j. `Engine` is the entry point."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from graphrec.domain.eligibility import Filters
    from graphrec.domain.plans import PurchasePlan
    from graphrec.domain.reasons import ReasonCode
    from graphrec.engine import Engine
    from graphrec.errors import (
        DatabaseError,
        DatabaseLoginError,
        DiskFullError,
        GraphrecError,
        InputError,
        MemoryLimitError,
        NotFoundError,
        UnavailableError,
    )
    from graphrec.ingest import LoadReport
    from graphrec.ranking.offers import Offer
    from graphrec.request_types import Explanation, Page, Recommendations, Reranking

__all__ = [
    "DatabaseError",
    "DatabaseLoginError",
    "DiskFullError",
    "Engine",
    "Explanation",
    "Filters",
    "GraphrecError",
    "InputError",
    "LoadReport",
    "MemoryLimitError",
    "NotFoundError",
    "Offer",
    "Page",
    "PurchasePlan",
    "ReasonCode",
    "Recommendations",
    "Reranking",
    "UnavailableError",
]

_MODULES_BY_NAME = {
    "Engine": "engine",
    "Explanation": "request_types",
    "Filters": "domain.eligibility",
    "LoadReport": "ingest",
    "Offer": "ranking.offers",
    "Page": "request_types",
    "PurchasePlan": "domain.plans",
    "ReasonCode": "domain.reasons",
    "Recommendations": "request_types",
    "Reranking": "request_types",
} | {name: "errors" for name in __all__ if name.endswith("Error")}


def __getattr__(name: str) -> object:
    """Import an exported name on first use, so that `graphrec --help` does not wait for NumPy."""
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module 'graphrec' has no attribute {name!r}")
    return getattr(importlib.import_module(f"graphrec.{_MODULES_BY_NAME[name]}"), name)
