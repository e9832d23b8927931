// How the item $id is joined to the item $target, among the games or, with $game, among the props stored under it.
// The first list has the edges of $link_types or $own_types between the two, as [type, whether it points at the target].
// The second has the nodes that both reach by TAGGED or by one of $own_types, those with the fewest edges first, as
// [type, labels, naming properties, whether the item's edge points at it, whether the target's does].
// Neo4j finds a type that is a parameter by reading every edge in that direction, and an item has an incoming edge for
// each of its events. So incoming edges are read only for $own_types, and only if the item has any but graphrec's.
CALL () {
  MATCH (item:Game {id: $id}), (target:Game {id: $target}) WHERE $game IS NULL RETURN item, target
  UNION ALL
  MATCH (item:Prop {game: $game, id: $id}), (target:Prop {game: $game, id: $target}) RETURN item, target
}
RETURN
  COLLECT {
    UNWIND [[item, target], [target, item]] AS ends
    WITH ends[0] AS start, ends[1] AS end
    UNWIND [(start)-[link]->(other) WHERE other = end AND type(link) IN $link_types + $own_types | type(link)] AS type
    RETURN [type, end = target] ORDER BY type
  },
  COLLECT {
    UNWIND [item, target] AS node
    UNWIND [(node)-[edge]->(shared) WHERE type(edge) IN ['TAGGED'] + $own_types | [type(edge), shared, true]] + CASE
      WHEN size($own_types) = 0 OR COUNT { (node)<--() } = COUNT {
        (node)<-[:ABOUT|SOLD_IN|BUILT_FROM|CONTAINS|REQUIRES|EDITION_OF|MERGED_INTO|RECOMMENDED]-()
      } THEN []
      ELSE [(node)<-[edge]-(shared) WHERE type(edge) IN $own_types | [type(edge), shared, false]]
    END AS step
    WITH step[0] AS type, step[1] AS shared, collect(CASE WHEN node = item THEN step[2] END) AS item_directions,
         collect(CASE WHEN node = target THEN step[2] END) AS target_directions
    UNWIND item_directions AS is_from_item
    UNWIND target_directions AS is_from_target
    RETURN [type, labels(shared), shared {.id, .game, .group, .name, .title}, is_from_item, is_from_target]
    ORDER BY COUNT { (shared)--() }, shared.name, shared.id LIMIT 100
  }
