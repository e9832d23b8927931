// Stores the translations that writers follow, the home whose settings gave them, and the words to retype.
MATCH (graph:Graph {id: 'graphrec'})
SET graph.source_names = $names, graph.source_names_home = $home, graph.pending_type_words = nullIf($pending, [])
