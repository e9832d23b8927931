// Records which loads hold some stored events. $groups is a list of [player, event ids, load ids or null].
UNWIND $groups AS row
UNWIND row[1] AS id
MATCH (event:Event {player: row[0], id: id})
USING INDEX event:Event(player, id)
SET event.load = row[2]
