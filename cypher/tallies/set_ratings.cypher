// Stores the number of game reviews in each range of ratings. A new scale changes the catalogue.
MATCH (graph:Graph {id: 'graphrec'})
SET graph.rating_counts = $counts, graph.revision = graph.revision + toInteger($is_new_scale)
