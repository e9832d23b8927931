// The events of $types under all the ids of some players, as [requested ids, canonical id, tallied properties].
// $players is a list of [id, prop ids or null for all]. Of $props, each [game, id], only those without a `kind` are
// tallied: they are returned first, and the history of a player who traded none of them is not read.
WITH COLLECT {
  UNWIND $props AS key
  MATCH (prop:Prop {game: key[0], id: key[1]})
  USING INDEX prop:Prop(game, id)
  WHERE prop.kind IS NULL
  RETURN key
} AS tallied
WITH tallied, [key IN tallied | key[1]] AS tallied_ids
RETURN tallied, COLLECT {
  UNWIND $players AS row
  WITH row WHERE row[1] IS NULL OR any(id IN row[1] WHERE id IN tallied_ids)
  MATCH (player:Player {id: row[0]})
  USING INDEX player:Player(id)
  WITH row, coalesce(head([(player)-[:ALIAS_OF {derived_by: 'graphrec'}]->(account) | account]), player) AS account
  WITH account, collect(row[0]) AS ids, collect(row[1]) AS prop_lists
  WITH account, ids, CASE WHEN prop_lists <> [] THEN reduce(merged = [], list IN prop_lists | merged + list) END AS props
  RETURN [ids, account.id, COLLECT {
    UNWIND [account] + [(account)<-[:ALIAS_OF {derived_by: 'graphrec'}]-(guest) | guest] AS member
    MATCH (member)-[:DID]->(event) WHERE event.type IN $types AND (props IS NULL OR event.prop IN props)
    RETURN event {.player, .id, .type, .game, .prop, .time, .value, .rating_scale}
  }]
}
