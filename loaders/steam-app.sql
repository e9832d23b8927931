-- Responses of the Steam store's appdetails, fetched by `sync steam` or saved: the requested app id, and its `data`.
-- Ids, match keys and tag groups are those of steam-store.
-- Review scores and counts are left out, as they are there.
-- For a component of a game, such as its multiplayer, the store returns the game itself. Owning one implies the other.
--
-- columns: appid, data

-- table: games
WITH apps AS (
    SELECT
        *,
        nullif((data ->> 'steam_appid')::DOUBLE::BIGINT::VARCHAR, appid) AS whole,
        whole IS NULL AND (data ->> 'type') IN ('game', 'dlc') AS is_sold,
        (data ->> '$.price_overview.initial')::BIGINT / 100 AS usual_price,
        (data ->> '$.price_overview.final')::BIGINT / 100 AS price_now
    FROM source
)
SELECT
    appid AS id,
    data ->> 'name' AS name,
    CASE WHEN is_sold THEN match_key(data ->> 'name') END AS match_key,
    is_sold IS NOT TRUE AS hidden,
    whole AS contains,
    CASE WHEN (data ->> 'type') = 'dlc' THEN data ->> '$.fullgame.appid' END AS requires,
    CASE WHEN (data ->> 'is_free') = 'true' THEN 0 ELSE usual_price END AS price,
    CASE WHEN price_now < usual_price THEN price_now END AS sale_price,
    data ->> '$.price_overview.currency' AS currency,
    regexp_extract(data ->> 'required_age', '\d+') AS min_age,  -- 16, "16" or "16+"
    [name FOR name IN ['windows', 'mac', 'linux'] IF (data -> 'platforms' ->> name) = 'true'] AS platforms,
    left(coalesce(strip_html(data ->> 'short_description'), strip_html(data ->> 'about_the_game')), 50000) AS description,
    -- The form depends on the country. "Coming soon" and "Q3 2027" are no dates.
    try_strptime(data ->> '$.release_date.date', ['%d %b, %Y', '%b %d, %Y', '%d %b %Y'])::DATE AS release_date,
    data ->> 'header_image' AS image_url,
    data ->> '$.developers[*]' AS developer,
    data ->> '$.publishers[*]' AS publisher,
    data ->> '$.genres[*].description' AS category,
    data ->> '$.categories[*].description' AS features,
    _row
FROM apps;
