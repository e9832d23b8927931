// Every key in the graph, and the indexes by which arrivals are found and games are matched.
// Each statement runs in a transaction of its own.
CREATE CONSTRAINT graph_key IF NOT EXISTS FOR (n:Graph) REQUIRE n.id IS UNIQUE;
CREATE CONSTRAINT player_key IF NOT EXISTS FOR (n:Player) REQUIRE n.id IS UNIQUE;
CREATE CONSTRAINT event_key IF NOT EXISTS FOR (n:Event) REQUIRE (n.player, n.id) IS UNIQUE;
CREATE CONSTRAINT game_key IF NOT EXISTS FOR (n:Game) REQUIRE n.id IS UNIQUE;
CREATE CONSTRAINT prop_key IF NOT EXISTS FOR (n:Prop) REQUIRE (n.game, n.id) IS UNIQUE;
CREATE CONSTRAINT tag_key IF NOT EXISTS FOR (n:Tag) REQUIRE (n.group, n.name) IS UNIQUE;
CREATE CONSTRAINT erasure_key IF NOT EXISTS FOR (n:Erasure) REQUIRE n.hash IS UNIQUE;
CREATE INDEX arrival_key IF NOT EXISTS FOR (n:Arrival) ON (n.source, n.game);
CREATE INDEX game_match_key IF NOT EXISTS FOR (n:Game) ON (n.match_key);
CREATE INDEX game_alias_id IF NOT EXISTS FOR (n:GameAlias) ON (n.id);
UNWIND ['game_match_key', 'game_alias_id'] AS name CALL db.awaitIndex(name, 86400) FINISH;
