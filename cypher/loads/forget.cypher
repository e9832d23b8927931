// Completes an undo: deletes the load's record, and the items that exist only because its events named them. An item
// stays if it has a property or a relationship of a user's or from a catalogue row, or if a user created or labelled it.
// The arrivals of files are derived again from the remaining events.
CALL () { MATCH (load:Load {id: $load}) DELETE load }
CALL () { MATCH (arrival:Arrival {source: $file_source}) DELETE arrival }
CALL () { MATCH (graph:Graph {id: 'graphrec'}) REMOVE graph.has_arrivals }
CALL () {
  MATCH (prop:Prop) WHERE all(name IN keys(prop) WHERE name IN ['game', 'id', 'revision'])
    AND prop.revision IS NOT NULL AND size(labels(prop)) = 1
    AND NOT EXISTS {
      (prop)-[edge]-(other)
      WHERE coalesce(edge.derived_by, '') <> 'graphrec' AND NOT (edge:SOLD_IN AND other:Game AND startNode(edge) = prop)
    }
  DETACH DELETE prop
}
CALL () {
  MATCH (game:Game) WHERE all(name IN keys(game) WHERE name IN ['id', 'revision'])
    AND game.revision IS NOT NULL AND size(labels(game)) = 1
    AND NOT EXISTS { (game)-[edge]-() WHERE coalesce(edge.derived_by, '') <> 'graphrec' }
  WITH collect(game) AS unused WHERE size(unused) > 0
  WITH unused, COLLECT { MATCH (event:Event) RETURN DISTINCT event.game } AS named
  FOREACH (game IN [game IN unused WHERE NOT coalesce(game.id IN named, false)] | DETACH DELETE game)
}
FINISH
