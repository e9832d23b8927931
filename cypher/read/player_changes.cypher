// The input of a batch of requests: the graph's counters, and for each of `players` the events that the reader lacks.
// The arguments are one map, since Neo4j would plan the query again for each type and length of a parameter.
// `players` is a list of [id, event count, newest edges] as the reader last got them. These count only in its `epoch`.
// Each stored player gives [id, the profiles of its ids by precedence, its event count, its newest edges, whether all
// events were read, the events, its experiment entries as [experiment, id], earliest first, whether it has a friend].
// Events with the same property names are grouped into columns, as [property, its value in each event].
// Neo4j usually puts a node's new edges near the start of their chain, so for a few new events only that start is read.
// The reader verifies by their ids that it got all, against a count that is taken after them. With an unchanged count,
// other edges at that start show that events were replaced in Cypher.
// No event is read of a player who needs a full read of over `max_events`.
// Last come the events marked after the number `demand_after`, with the values of `demand/changes`, unless there are
// over `max_demand_changes`.
CALL () { MATCH ()-[link:NAMES]->() RETURN count(link) AS link_count }
MATCH (graph:Graph {id: 'graphrec'})
WITH link_count, [graph.epoch, graph.demand_epoch, graph.revision, graph.writes, graph.demand_sequence] AS counters,
     graph.epoch + coalesce(graph.demand_epoch, '') = $batch.epoch AS is_current
CALL (link_count, is_current) {
  UNWIND $batch.players AS request
  MATCH (player:Player {id: request[0]})
  USING INDEX player:Player(id)
  WITH request[0] AS id, CASE WHEN is_current THEN request[1] ELSE 0 END AS known_count, request[2] AS known_edges,
       CASE WHEN link_count = 0 THEN [player] ELSE COLLECT {
         WITH coalesce(head([(player)-[:ALIAS_OF {derived_by: 'graphrec'}]->(account) | account]), player) AS account
         UNWIND [account] + COLLECT {
           MATCH (account)<-[link:ALIAS_OF {derived_by: 'graphrec'}]-(guest)
           RETURN guest ORDER BY link.depth, link.since IS NULL, link.since DESC, guest.id
         } AS member
         RETURN member
       } END AS members
  WITH id, known_count, known_edges, members,
       [member IN members | COLLECT { MATCH (member)-[did:DID]->() RETURN elementId(did) LIMIT 3 }] AS newest_edges,
       reduce(total = 0, member IN members | total + COUNT { (member)-[:DID]->() }) AS event_count
  WITH id, known_count, members, newest_edges, event_count, known_count > 0 AND CASE
    WHEN event_count = known_count THEN newest_edges = known_edges ELSE 0 < event_count - known_count <= 250
  END AS is_partial
  WITH id, known_count, members, newest_edges, event_count, is_partial,
       NOT is_partial AND event_count <= coalesce($batch.max_events, event_count) AS is_full
  CALL (known_count, members, event_count, is_partial, is_full) {
    UNWIND CASE WHEN is_full OR (is_partial AND event_count > known_count) THEN members ELSE [] END AS member
    UNWIND CASE WHEN is_full THEN [(member)-[:DID]->(event) | event]
           ELSE COLLECT { MATCH (member)-[:DID]->(event) RETURN event LIMIT 252 }[..event_count - known_count + 2] END AS event
    WITH properties(event) AS event
    WITH keys(event) AS names, collect(event) AS alike
    RETURN collect([
      name IN names WHERE name <> 'load' AND (name <> 'player' OR size(members) > 1) | [name, [event IN alike | event[name]]]
    ]) AS events
  }
  RETURN collect([
    id,
    [member IN members | properties(member)],
    CASE WHEN is_partial AND size(events) > 0 THEN reduce(total = 0, member IN members | total + COUNT { (member)-[:DID]->() })
    ELSE event_count END,
    newest_edges,
    is_full,
    events,
    CASE WHEN size(members) > 1 THEN COLLECT {
      UNWIND members AS member
      MATCH (member)-[entry:ENTERED]->(experiment)
      RETURN [experiment.name, member.id] ORDER BY entry.time, member.id
    } END,
    CASE WHEN link_count = 0 THEN false ELSE any(member IN members WHERE EXISTS { (member)-[:FRIEND_OF]-() }) END
  ]) AS players
}
CALL (counters) {
  WITH counters[4] AS sequence WHERE 0 < sequence - $batch.demand_after <= $batch.max_demand_changes
  MATCH (player)-[did:DID]->(event)
  WHERE did.demand_sequence > $batch.demand_after AND did.demand_sequence <= sequence
  WITH did, player, event, head([(player)-[:ALIAS_OF {derived_by: 'graphrec'}]->(account) | account.id]) AS account_id
  RETURN collect([
    coalesce(did.demand_stream, ''), player.id, coalesce(account_id, player.id), event.type,
    coalesce(event.prop, event.game, ''), coalesce(did.demand_time, 0)
  ]) AS demand_changes
}
RETURN counters, players, demand_changes
