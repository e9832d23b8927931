// The properties of the stored events among $keys, a list of [player, event id].
UNWIND $keys AS key
MATCH (event:Event {player: key[0], id: key[1]})
USING INDEX event:Event(player, id)
RETURN collect(event {.player, .id, type: coalesce(event.sourceType, event.type), .game, .prop, .time, .value})
