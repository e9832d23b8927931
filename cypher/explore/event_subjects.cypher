// The kinds of event of every $stride-th player, as [game, type, count, the $limit most frequent subjects].
// The game is '' for an event of $item_types that is about a game, and for one that names no game.
MATCH (player:Player)
WITH collect(player) AS players
UNWIND range(0, size(players) - 1, $stride) AS index
WITH players[index] AS player
MATCH (player)-[:DID]->(event)
WITH CASE WHEN event.prop IS NULL AND event.type IN $item_types THEN '' ELSE coalesce(event.game, '') END AS game,
     event.type AS type, event.subject AS subject, count(*) AS event_count
ORDER BY event_count DESC, subject
WITH game, type, sum(event_count) AS event_count, collect(subject) AS subjects
RETURN game, type, event_count, subjects[..$limit]
