// The properties of the events of $players whose source gave one of $words as their type.
UNWIND $players AS id
MATCH (:Player {id: id})-[:DID]->(event) WHERE coalesce(event.sourceType, event.type) IN $words
RETURN collect(properties(event))
