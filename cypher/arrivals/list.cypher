// The latest arrival from each source for each game, and whether they have yet to be derived from the stored events.
CALL () {
  MATCH (arrival:Arrival)
  RETURN collect([arrival.source, arrival.game, arrival.received, arrival.event_time]) AS arrivals
}
RETURN arrivals,
       EXISTS { MATCH (:Event) } AND NOT EXISTS { MATCH (graph:Graph {id: 'graphrec'}) WHERE graph.has_arrivals }
