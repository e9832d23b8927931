// The properties of those of $events, which are element ids, whose type is among $types.
UNWIND $events AS id
MATCH (event) WHERE elementId(event) = id AND event.type IN $types
RETURN collect(properties(event))
