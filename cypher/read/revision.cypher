// The catalogue's revision, and the epoch in which it counts.
MATCH (graph:Graph {id: 'graphrec'})
RETURN graph.epoch, graph.revision
