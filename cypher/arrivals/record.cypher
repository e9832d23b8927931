// Stores derived arrivals, unless a writer has recorded them meanwhile.
// $rows is a list of [source, game or '', arrival time, latest event time or null].
UNWIND $rows AS row
MERGE (arrival:Arrival {source: row[0], game: row[1]})
ON CREATE SET arrival.received = row[2], arrival.event_time = row[3]
