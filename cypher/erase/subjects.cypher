// Removes an erased player's id from the `subject` of events that are undated or no later than $until (all, without it).
// The subject of a `role` event is a role, whichever id it resembles. Cached histories expire.
MATCH (event:Event {subject: $player})
USING INDEX event:Event(subject)
WHERE event.type <> 'role' AND NOT coalesce(event.time > $until, false)
REMOVE event.subject
WITH count(event) AS event_count, max(event.time) AS latest_time
CALL (event_count) {
  MATCH (graph:Graph {id: 'graphrec'}) WHERE event_count > 0
  SET graph.history_epoch = randomUUID(), graph.demand_epoch = randomUUID()
}
RETURN latest_time
