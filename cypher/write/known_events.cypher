// Stored events that may be a batch's, as [player, a list for each property in $names].
// $players is a list of [player, event ids].
// Traversing to an event costs a fraction of an index look-up, so a history that is not much longer than the batch's
// part of it is read whole. A new player costs one look-up. The hints fix the plan.
CYPHER replan=skip
UNWIND $players AS row
MATCH (player:Player {id: row[0]})
USING INDEX player:Player(id)
WITH player, row, COUNT { (player)-[:DID]->() } <= 4 * size(row[1]) AS short
WITH row, COLLECT {
  UNWIND CASE WHEN short THEN [player] END AS walked
  MATCH (walked)-[:DID]->(event)
  RETURN properties(event) AS found
  UNION ALL
  UNWIND CASE WHEN NOT short THEN row[1] END AS id
  MATCH (event:Event {player: row[0], id: id})
  USING INDEX event:Event(player, id)
  RETURN properties(event) AS found
} AS found
RETURN collect([row[0], [name IN $names | [event IN found | event[name]]]])
