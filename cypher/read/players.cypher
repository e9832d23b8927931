// The players $ids with all their events: the input of training, batch lists and reports.
// The driver's cost is per list and map, so events with the same property names are grouped into columns, as
// [property, its value in each event]. Events of $skipped_types, which link players, are not read.
// A player with several ids is read under all of them, and those ids are listed by precedence. The count of links comes
// from the count store, and spares a graph without links that.
CALL () { MATCH ()-[link:NAMES]->() RETURN count(link) AS link_count }
WITH link_count,
     COLLECT { UNWIND $ids AS id MATCH (player:Player {id: id}) USING INDEX player:Player(id) RETURN player } AS requested
WITH link_count, CASE WHEN link_count = 0 THEN [player IN requested | [player]] ELSE COLLECT {
  UNWIND requested AS player
  WITH DISTINCT coalesce(head([(player)-[:ALIAS_OF {derived_by: 'graphrec'}]->(account) | account]), player) AS account
  RETURN [account] + COLLECT {
    MATCH (account)<-[link:ALIAS_OF {derived_by: 'graphrec'}]-(guest)
    RETURN guest ORDER BY link.depth, link.since IS NULL, link.since DESC, guest.id
  }
} END AS found
CALL (found, link_count) {
  UNWIND found AS nodes
  UNWIND nodes AS player
  MATCH (player)-[:DID]->(event)
  WHERE CASE WHEN link_count = 0 THEN true ELSE NOT event.type IN $skipped_types END
  WITH properties(event) AS event
  WITH keys(event) AS names, collect(event) AS alike
  RETURN collect([name IN names WHERE name <> 'load' | [name, [event IN alike | event[name]]]]) AS events
}
RETURN COLLECT { UNWIND found AS nodes UNWIND nodes AS player RETURN properties(player) }, events,
  [nodes IN found WHERE size(nodes) > 1 | [player IN nodes | player.id]]
