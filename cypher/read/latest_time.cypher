// The time of the latest event up to $now, in some games or, with null, anywhere.
MATCH (event:Event) WHERE event.time <= $now AND ($games IS NULL OR event.game IN $games)
RETURN max(event.time)
