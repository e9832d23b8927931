// Every write starts here. Setting a property locks this node until the transaction ends, so writes are serialized,
// and a look-up stays valid until the commit.
// The lock is taken by a constant. A SET that reads its own property holds a second lock while it waits, and would
// deadlock with any such SET of the current writer.
MATCH (graph:Graph {id: 'graphrec'})
SET graph.is_locked = true
WITH graph
SET graph.writes = graph.writes + 1, graph.is_locked = null
RETURN graph.epoch, graph.revision, graph.writes, graph.erasure_keys, graph.pruned_before, graph.source_names,
       graph.demand_sequence IS NOT NULL
