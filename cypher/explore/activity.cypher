// The events of every $stride-th player, as [type, count, the times of those that have one].
MATCH (player:Player)
WITH collect(player) AS players
UNWIND range(0, size(players) - 1, $stride) AS index
WITH players[index] AS player
MATCH (player)-[:DID]->(event)
RETURN event.type, count(*), collect(event.time)
