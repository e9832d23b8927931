// An index of the events that `write/create_events` has numbered, in their order of arrival. Created by the first training.
CREATE INDEX demand_sequence IF NOT EXISTS FOR ()-[did:DID]-() ON (did.demand_sequence)
