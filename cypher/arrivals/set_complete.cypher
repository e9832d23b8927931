// Notes that the Arrival nodes cover every stored event.
MATCH (graph:Graph {id: 'graphrec'})
SET graph.has_arrivals = true
