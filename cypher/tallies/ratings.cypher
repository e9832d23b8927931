// The number of game reviews in each range of ratings, or null if the graph's events have not been counted yet.
OPTIONAL MATCH (graph:Graph {id: 'graphrec'})
RETURN graph.rating_counts
