// The property $key, a text or an embedding, of each of $items, as [index in $items, value].
// An item is [null, id] for a game, and [game, id] for a prop.
UNWIND range(0, size($items) - 1) AS index
WITH index, $items[index][0] AS game_id, $items[index][1] AS id
OPTIONAL MATCH (game:Game {id: id}) WHERE game_id IS NULL
OPTIONAL MATCH (prop:Prop {game: game_id, id: id})
RETURN index, coalesce(game, prop)[$key]
