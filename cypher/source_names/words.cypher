// The distinct words that sources gave as the types of stored events.
MATCH (event:Event)
RETURN collect(DISTINCT coalesce(event.sourceType, event.type))
