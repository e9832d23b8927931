from datetime import UTC, datetime, timedelta

from graphrec.home.feeds import list_feeds


def list_silent_feeds(engine, hours):
    now = datetime.now(UTC) + timedelta(hours=hours)
    return [(feed.game, feed.source) for feed in list_feeds(engine.home, now) if feed.is_silent]


def test_feeds_are_the_same_when_derived_from_a_graph_without_arrivals(engine, query, tmp_path):
    (tmp_path / "events.csv").write_text("player,type,game,prop,time\np,view,a,,2025-01-02\np,view,b,hat,2025-01-03\n")
    engine.load(tmp_path / "events.csv")
    engine.add([{"player": "p", "type": "died", "game": "b"}])
    recorded_feeds = engine.status().feeds
    query("MATCH (arrival:Arrival) DELETE arrival")
    query("MATCH (graph:Graph) REMOVE graph.has_arrivals")
    for feeds in (recorded_feeds, engine.status().feeds, engine.status().feeds):
        assert [(feed.game, feed.source) for feed in feeds] == [(None, "files"), ("b", "api"), ("b", "files")]
        assert [feed.latest_event_time for feed in feeds[::2]] == [datetime(2025, 1, day, tzinfo=UTC) for day in (2, 3)]
        assert all(timedelta(0) <= datetime.now(UTC) - feed.received_at < timedelta(minutes=30) for feed in feeds)


def test_a_feed_is_silent_after_six_hours_unless_it_is_a_load_that_another_source_followed(engine, tmp_path):
    (tmp_path / "events.csv").write_text("player,type,game\np,view,a\n")
    engine.load(tmp_path / "events.csv")
    assert (list_silent_feeds(engine, 5), list_silent_feeds(engine, 7)) == ([], [(None, "files")])
    engine.add([{"id": "1", "player": "q", "type": "view", "game": "a", "time": "2020-01-01"}])
    assert list_silent_feeds(engine, 7) == list_silent_feeds(engine, 1000) == [(None, "api")]
    feeds = engine.status().feeds
    engine.add([{"id": "1", "player": "q", "type": "view", "game": "a", "time": "2020-01-01"}])
    assert engine.status().feeds == feeds
