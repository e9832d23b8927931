// The one node that describes the graph itself. It is created last, so where it exists the constraints do too.
// `revision` counts catalogue changes and `writes` all changes. `epoch` is renewed whenever items are deleted.
WITH NOT EXISTS { (:Event) } AS is_empty
MERGE (graph:Graph {id: 'graphrec'})
ON CREATE SET graph.format = $format, graph.epoch = randomUUID(), graph.revision = 0, graph.writes = 0,
              graph.erasure_keys = [],
              // Events that are stored without this node have not been tallied or linked.
              graph.rating_counts = CASE WHEN is_empty THEN [0, 0, 0, 0, 0] END,
              graph.are_players_linked = CASE WHEN is_empty THEN true END,
              graph.has_arrivals = CASE WHEN is_empty THEN true END
RETURN graph.format
