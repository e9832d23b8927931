"""`engine.explore`. A call does a bounded amount of work, however large the graph, unless it says otherwise."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from graphrec.experiments.enrollment import ArmAssignment
from graphrec.explore import browser, derived_edges, items, players, rejected_files
from graphrec.explore.activity import Activity, read_activity
from graphrec.explore.event_vocabulary import CheckedEvent, build_vocabulary, read_event_kinds
from graphrec.explore.players import PlayerDetail, PlayerMatch
from graphrec.explore.sampling import SampleCache
from graphrec.home.home import Home
from graphrec.request_types import Explanation, RankingQuery, RecommendationRequest, Recommendations, Removal, Shelf
from graphrec.serving import store_page
from graphrec.serving.context import RequestContext
from graphrec.serving.event_checks import EventVocabulary, find_event_problems, match_subject
from graphrec.serving.explanation import ExplanationTask
from graphrec.serving.options import RequestOptions, build_list_request
from graphrec.serving.recommender import Recommender
from graphrec.serving.removal_facts import add_facts
from graphrec.serving.responses import rank_requests
from graphrec.store.audit_log import AuditEntry, AuditEvent, add_audit_entry, read_audit_entries

if TYPE_CHECKING:
    from graphrec.explore.diagnostics import DiagnosticCheck
    from graphrec.explore.subgraph import Subgraph


class ExploreFacade:
    """Views of one home's graph, for the console and for analysts."""

    def __init__(self, home: Home, recommender: Recommender) -> None:
        self._home = home
        self._recommender = recommender
        self._activity = SampleCache(home, read_activity, sample_size=150_000, ttl_seconds=60)
        self._event_kinds = SampleCache(home, read_event_kinds, sample_size=100_000, ttl_seconds=600)

    def activity(self) -> Activity:
        """Return event counts over time and by type. On a large graph, they are estimated from a sample of players."""
        return self._activity.get_summary()

    def event_vocabulary(self, game: str | None = None) -> EventVocabulary:
        """Return the event types and subjects of the store, or of `game`. On a large graph, they are of a sample."""
        snapshot = self._recommender.read_snapshot()
        return build_vocabulary(self._event_kinds.get_summary(), snapshot.catalogue, snapshot.get_items(game))

    def check_event(self, player: str, event: Mapping[str, Any], game: str | None = None) -> CheckedEvent:
        """Return `event` as the store or `game` spells it, and what is unknown or missing in it. Nothing is stored.

        Its item may be given by name. Raise `InputError` if it is invalid, and `NotFoundError` for an unknown item.
        """
        catalogue_items, vocabulary = self._recommender.read_snapshot().get_items(game), self.event_vocabulary(game)
        item_column = "game" if game is None else "prop"
        fields = dict(event)
        if item_column in fields:
            fields[item_column] = items.resolve_item_id(catalogue_items, fields[item_column])
        [valid_event] = build_list_request(self._home.settings, player, game=game, events=[fields]).events
        valid_event = match_subject(valid_event, vocabulary)
        if "subject" in valid_event:
            fields["subject"] = valid_event["subject"]
        return CheckedEvent(fields, tuple(find_event_problems(valid_event, catalogue_items, vocabulary)))

    def set_aside(self) -> list[rejected_files.RejectedFile]:
        """Return the newest files of rejected rows."""
        return rejected_files.list_rejected_files(self._home.rejects_directory)

    def players(self, prefix: str = "", n: int = 50) -> list[PlayerMatch]:
        """Return the first `n` players whose ids start with `prefix`, whose surrounding spaces are ignored."""
        rows = self._home.graph.execute_read("explore/players", prefix=prefix.strip(), limit=n)
        return [PlayerMatch(*row) for row in rows]

    def has_player(self, player: str) -> bool:
        """Return True if the graph has a player with the id `player`."""
        return [match.id for match in self.players(player, 1)] == [player]

    def player_columns(self) -> list[str]:
        """Return the sorted names of the players' columns. Reads every player."""
        return sorted(self._home.graph.execute_read("read/player_columns")[0][0])

    def catalogues(self) -> dict[str, str]:
        """Return the name of each game that sells props, by id."""
        catalogue = self._recommender.read_snapshot().catalogue
        games = catalogue.games
        return {id: games.names[games.get_index(id)] for id in catalogue.games_with_props}

    def record(self, key: str, event: AuditEvent) -> None:
        """Add `event`, which the key with the id `key` has just done, to the console's audit log."""
        add_audit_entry(self._home.graph, key, event)

    def audit_log(
        self, n: int = 200, *, before: datetime | None = None, action: str | None = None, subject: str | None = None
    ) -> list[AuditEntry]:
        """Return the latest `n` writes made in the console, the latest first. The other parameters restrict them."""
        return read_audit_entries(self._home.graph, n, before, action, subject)

    def dossier(self, player: str, game: str | None = None) -> PlayerDetail:
        """Return a player's holdings and latest events, for the games, or with `game` for its props."""
        return players.read_player_detail(self._home, self._recommender, player, game)

    def offers(
        self,
        player: str,
        game: str | None = None,
        *,
        n: int = 10,
        strategy: str = "default",
        **options: Unpack[RequestOptions],
    ) -> Recommendations:
        """Return a player's usual list: that of `Engine.recommend`, outside the holdout and any experiment."""
        request = build_list_request(self._home.settings, player, n, game, strategy, **options)
        return rank_requests(self._recommender.build_context(request))[0]

    def shelves(self, player: str, *, n: int = 10, **options: Unpack[RequestOptions]) -> tuple[Shelf, ...]:
        """Return the shelves of `Engine.shelves`, outside the holdout."""
        context = self._recommender.build_context(build_list_request(self._home.settings, player, n, **options))
        return () if context.shows_own_shop else store_page.build_page(context, n).shelves

    def explain(
        self, player: str, item: str, game: str | None = None, **options: Unpack[RequestOptions]
    ) -> Explanation:
        """Return the explanation, with paths, of the item with the id or name `item` in a player's usual list."""
        request = build_list_request(self._home.settings, player, game=game, **options)
        context = self._recommender.build_context(request)
        return ExplanationTask(request, items.resolve_item_id(context.items, item)).compute_result(context)

    def removals(self, player: str, ids: Iterable[str], game: str | None = None) -> dict[str, tuple[Removal, ...]]:
        """Return, for each of the games or props `ids`, the rules that keep it from a player, with their facts."""
        context = self._build_context(player, game)
        indices = {id: context.items.get_index(id) for id in ids}
        removals = context.list_removals(np.array(list(indices.values()), dtype=np.int64))
        return {
            id: add_facts(item_removals, context, index, public_only=False)
            for (id, index), item_removals in zip(indices.items(), removals, strict=True)
        }

    def assignment(
        self, player: str, game: str | None = None, **options: Unpack[RequestOptions]
    ) -> ArmAssignment | None:
        """Return the arm or the holdout that a player's request would be in, without enrolling them."""
        request = build_list_request(self._home.settings, player, game=game, **options)
        return self._recommender.build_dry_run_context(request).policy.assignment

    def search(self, text: str = "", game: str | None = None, n: int = 50) -> items.ItemMatches:
        """Return the games, or the props of `game`, whose name, id or tag matches `text`, most popular first."""
        return items.search_items(self._home.graph, self._build_context(None, game), text, n)

    def id_of(self, text: str, game: str | None = None) -> str:
        """Return the id of the game, or with `game` of the prop, whose id or full name is `text`."""
        return items.resolve_item_id(self._build_context(None, game).items, text)

    def ids_of(self, texts: Iterable[str], game: str | None = None) -> list[str]:
        """Return `id_of` each of `texts`."""
        catalogue = self._build_context(None, game).items
        return [items.resolve_item_id(catalogue, text) for text in texts]

    def names_of(self, ids: Iterable[str], game: str | None = None) -> list[str]:
        """Return for each of `ids` the item's name if `id_of` reads that as the same item, and otherwise the id."""
        return items.list_unambiguous_names(self._build_context(None, game).items, ids)

    def listing(self, item: str, game: str | None = None) -> items.ItemDetail:
        """Return the catalogue entry of a game, or with `game` of a prop."""
        return items.get_item_detail(self._build_context(None, game), item)

    def upgrade_tree(self, prop: str, *, game: str, player: str | None = None) -> items.UpgradeTree:
        """Return all that `prop` is built from or contains, and how much of it `player` holds."""
        return items.build_upgrade_tree(self._build_context(player, game), prop)

    def around_player(self, player: str, *, events: int = 100) -> Subgraph:
        """Return a NetworkX graph of a player, their latest `events`, those events' items, and their games and tags."""
        from graphrec.explore.subgraph import read_player_subgraph

        return read_player_subgraph(self._home.graph, player, events)

    def around_prop(self, prop: str, *, game: str, events: int = 100) -> Subgraph:
        """Return a NetworkX graph of a prop's upgrade tree, the props built from it, its tags and some `events`."""
        from graphrec.explore.subgraph import read_prop_subgraph

        context = self._build_context(None, game)
        context.items.get_index(prop)
        return read_prop_subgraph(self._home.graph, context.snapshot.catalogue.get_source_game_ids(game), prop, events)

    def export(self, neighbourhood: Subgraph, file: str | Path) -> None:
        """Write `neighbourhood` to `file` as GraphML, which Gephi, yEd and Cytoscape open."""
        from graphrec.explore.subgraph import write_graphml

        write_graphml(neighbourhood, Path(file))

    def refresh_shortcuts(self) -> derived_edges.DerivedEdgeCounts:
        """Rebuild the HOLDS, PLAYED and SIMILAR_TO edges, and return their counts.

        Reads the whole graph, and does not block other writers.
        """
        return derived_edges.refresh_derived_edges(
            self._home, self._recommender.build_context(RecommendationRequest(None))
        )

    def browser(self) -> browser.BrowserSetup:
        """Write Neo4j Browser's favourites and style sheet into the home, and return them with the login."""
        return browser.write_browser_files(self._home.path, self._home.graph.address)

    def browser_url(self, query: str) -> str | None:
        """Return the URL that opens Neo4j Browser with `query` ready, or None if graphrec does not run the server."""
        return browser.build_browser_url(self._home.graph.address, query)

    def doctor(self) -> list[DiagnosticCheck]:
        """Return the results of checking the disk, Java, Neo4j, the data, the model and the games' links."""
        from graphrec.explore.diagnostics import run_diagnostics

        return run_diagnostics(self._home, self._recommender)

    def _build_context(self, player: str | None, game: str | None) -> RequestContext:
        return self._recommender.build_context(RecommendationRequest(player, RankingQuery(game)), needs_model=False)
