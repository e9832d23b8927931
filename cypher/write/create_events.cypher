// Creates new events with their players and items, and records their gains, demand marks and arrival.
// The lists are fields of the one parameter $batch, as Neo4j plans a query again for each size of a list parameter:
//   games     [id, gains, whether an event is about it, the ids of its `props`]
//   props     [game, id, gains, index in `games`]
//   players   [id, properties of the events that need no more than a DID edge, the other events]
//             Each of the others is [properties, index in `games + props`, mark number, demand stream].
//   arrivals  [game or '', latest event time or null]
// A caller that has not looked the events up under the write lock gives `assumed`. This query then takes the lock, and
// creates nothing and returns no row unless the graph has the assumed settings, none of the events, and none of the
// tombstones. If it `is_alone` in its transaction, it also counts as `write/lock` does, and must need no query after it.
// Returns the players that were stored already, and the ids that share a match key with another and get their first
// event or a new prop, which may change how they are merged.
// The hints fix the plan, so it is not made again, which would stall every writer, when the graph's statistics change.
CYPHER replan=skip
MATCH (graph:Graph {id: 'graphrec'})
USING INDEX graph:Graph(id)
SET graph.is_locked = true
WITH graph
SET graph.writes = graph.writes + toInteger(coalesce($batch.assumed.is_alone, false)), graph.is_locked = null
WITH graph, $batch.assumed AS assumed, graph.revision + 1 AS next, graph.demand_sequence AS last_mark,
     [graph.erasure_keys, coalesce(graph.pruned_before, ''), coalesce(graph.source_names, '')] AS settings
WITH graph, assumed, next, last_mark, settings, COLLECT {
  UNWIND $batch.games AS row
  OPTIONAL MATCH (alias:GameAlias {id: row[0]})-[:MERGED_INTO]->(merged)
  USING INDEX alias:GameAlias(id)
  MATCH (game:Game {id: coalesce(merged.id, row[0])})
  USING INDEX game:Game(id)
  WHERE CASE
    WHEN game.match_key IS NULL THEN false
    WHEN NOT EXISTS { (game)<-[:MERGED_INTO]-() } AND NOT EXISTS {
      MATCH (other:Game {match_key: game.match_key})
      USING INDEX other:Game(match_key)
      WHERE other <> game
    } THEN false
    WHEN row[2] AND alias IS NULL AND NOT EXISTS { (game)<-[:ABOUT]-() } THEN true
    WHEN row[2] AND alias IS NOT NULL AND alias.alias_has_events IS NULL THEN true
    ELSE size(row[3]) > COUNT {
      UNWIND row[3] AS id
      MATCH (prop:Prop {game: row[0], id: id})
      USING INDEX prop:Prop(game, id)
    }
  END
  RETURN row[0]
} AS rematched_ids, COLLECT {
  UNWIND $batch.players AS row
  MATCH (player:Player {id: row[0]})
  USING INDEX player:Player(id)
  RETURN row
} AS stored_players
WHERE CASE WHEN assumed IS NULL THEN true ELSE
  settings = assumed.settings AND NOT (assumed.is_alone AND size(rematched_ids) > 0)
  AND NOT EXISTS {
    UNWIND stored_players AS row
    UNWIND row[1] + [entry IN row[2] | entry[0]] AS properties
    MATCH (event:Event {player: row[0], id: properties.id})
    USING INDEX event:Event(player, id)
  }
  AND NOT EXISTS {
    UNWIND assumed.unerased_hashes AS hash
    MATCH (mark:Erasure {hash: hash})
    USING INDEX mark:Erasure(hash)
  }
  AND size(assumed.untallied_props) = COUNT {
    UNWIND assumed.untallied_props AS key
    MATCH (prop:Prop {game: key[0], id: key[1]})
    USING INDEX prop:Prop(game, id)
    WHERE prop.kind IS NOT NULL
  }
END
WITH graph, next, last_mark, [[row IN stored_players | row[0]], rematched_ids] AS result

// An item that the catalogue lacks is created unlisted. That changes the catalogue, as does a gain that may give an
// unlisted item its `min_players` players with an event of `gain_types`.
CALL (next) {
  UNWIND range(0, size($batch.games) - 1) AS index
  WITH index, $batch.games[index] AS row
  OPTIONAL MATCH (alias:GameAlias {id: row[0]})-[:MERGED_INTO]->(merged)
  USING INDEX alias:GameAlias(id)
  MERGE (game:Game {id: coalesce(merged.id, row[0])})
  ON CREATE SET game.revision = next
  WITH game, row ORDER BY index
  RETURN collect([game, row[1]]) AS games
}
CALL (next, games) {
  UNWIND range(0, size($batch.props) - 1) AS index
  WITH index, $batch.props[index] AS row
  MERGE (prop:Prop {game: row[0], id: row[1]})
  ON CREATE SET prop.revision = next
  FOREACH (game IN CASE WHEN prop.revision = next THEN [games[row[3]][0]] END | CREATE (prop)-[:SOLD_IN]->(game))
  WITH prop, row ORDER BY index
  RETURN collect([prop, row[2]]) AS props
}
WITH graph, next, last_mark, result, games + props AS items
CALL (graph, next, items) {
  UNWIND items AS row
  WITH row[0] AS item, row[1] AS gains
  CALL (item, gains, next) {
    WITH item WHERE gains > 0
    SET item.gains = coalesce(toIntegerOrNull(item.gains), 0) + gains
    WITH item WHERE item.listed IS NULL AND item.revision IS NOT NULL AND item.gains >= $batch.min_players
    WITH item WHERE $batch.min_players > COUNT {
      MATCH (item)<-[:ABOUT]-(event) WHERE event.type IN $batch.gain_types
      RETURN DISTINCT event.player LIMIT $batch.min_players
    }
    SET item.revision = next
  }
  WITH DISTINCT item.revision = next AS is_changed WHERE is_changed
  SET graph.revision = next
}

// Once the graph has a `demand_sequence`, marked events are numbered on their DID edges, so that a process can read
// only those that it lacks. An event with a stream is also indexed by its time.
CALL (items, last_mark) {
  UNWIND $batch.players AS row
  MERGE (player:Player {id: row[0]})
  FOREACH (properties IN row[1] | CREATE (player)-[:DID]->(event:Event) SET event = properties)
  FOREACH (entry IN row[2] |
    CREATE (player)-[did:DID]->(event:Event)
    SET event = entry[0]
    FOREACH (item IN items[entry[1]][..1] | CREATE (event)-[:ABOUT]->(item))
    FOREACH (_ IN CASE WHEN last_mark + entry[2] IS NOT NULL THEN [1] END |
      SET did += {
        demand_sequence: last_mark + entry[2],
        demand_stream: entry[3],
        demand_time: CASE WHEN entry[3] IS NOT NULL THEN entry[0].time END
      }
    )
  )
}
SET graph.demand_sequence = last_mark + $batch.mark_count
FOREACH (row IN $batch.arrivals |
  MERGE (arrival:Arrival {source: $batch.source, game: row[0]})
  SET arrival.received = timestamp() * 1000,
      arrival.event_time = CASE WHEN row[1] IS NULL OR arrival.event_time > row[1] THEN arrival.event_time ELSE row[1] END
)
RETURN result[0], result[1]
