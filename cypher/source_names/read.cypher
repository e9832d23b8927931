// The translations that writers follow, as JSON; the home whose settings gave them; and the words whose stored events
// may still have the type of an earlier table.
OPTIONAL MATCH (graph:Graph {id: 'graphrec'})
RETURN graph.source_names, graph.source_names_home, coalesce(graph.pending_type_words, [])
