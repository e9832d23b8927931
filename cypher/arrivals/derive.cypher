// The rows of arrivals/record that the stored events imply. An event of a file arrived when its load started, and any
// other at its own time, which is the time of arrival unless its sender gave one. Reads every event.
MATCH (event:Event)
WITH event.load AS loads, max(event.time) AS event_time,
     CASE WHEN event.prop IS NULL AND event.type IN $item_types THEN '' ELSE coalesce(event.game, '') END AS game
OPTIONAL MATCH (load:Load {id: head([] + loads)})
OPTIONAL MATCH (live:Source {name: load.source})
WITH game, event_time, coalesce(live.name, CASE WHEN load IS NULL THEN $api_source ELSE $file_source END) AS source,
     CASE WHEN live IS NULL AND load IS NOT NULL OR load.started > event_time THEN load.started
          WHEN event_time > $now THEN $now ELSE coalesce(event_time, load.started) END AS received
WHERE received IS NOT NULL
RETURN source, game, max(received), max(event_time)
