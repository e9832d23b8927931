// Whether the graph has only its own node, no retention limit, and no connection from another client than $user_agent.
CALL () { MATCH (n) RETURN count(n) AS nodes }
CALL () {
  CALL dbms.listConnections() YIELD connector, userAgent
  RETURN count(CASE WHEN connector = 'bolt' AND userAgent <> $user_agent THEN 1 END) AS other_client_count
}
MATCH (graph:Graph {id: 'graphrec'})
RETURN nodes = 1 AND graph.pruned_before IS NULL AND other_client_count = 0
