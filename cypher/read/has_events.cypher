// Whether the graph has any event.
RETURN EXISTS { (:Event) }
