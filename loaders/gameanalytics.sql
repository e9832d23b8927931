-- GameAnalytics: its data export, one JSON object an event, with what the SDK sent under `data`.
-- Its `event_id` is a label such as "Sink:Gems:Armour:IronArmour", never an id. It has no transaction ids:
-- `transaction_num` only counts a device's purchases, and starts again when the game is installed again.
--
-- columns: data, game_id
-- optional: arrival_ts, country_code
-- types: exact

-- table: players
SELECT
    data ->> 'user_id' AS id,
    arg_max(country_code, arrival_ts) AS country,
    arg_max(data ->> 'platform', arrival_ts) AS platform,
    min(_row) AS _row
FROM source
WHERE id IS NOT NULL AND length(country_code) = 2 AND (data ->> 'platform') IS NOT NULL
GROUP BY id;

-- table: events
WITH parsed AS (
    SELECT
        *,
        data ->> 'category' AS category,
        data ->> 'event_id' AS label,
        string_split(label, ':') AS parts,
        try_cast(data ->> 'amount' AS DOUBLE) AS figure,
        try_cast(data ->> 'client_ts' AS DOUBLE) AS client_time,
        category = 'business' AS bought,                               -- itemType:itemId
        category = 'resource' AND lower(parts[1]) = 'sink' AS spent,   -- Sink:currency:itemType:itemId
        CASE WHEN bought THEN parts[2] WHEN spent THEN parts[4] END AS item,
        -- For each currency that ISO 4217 gives no minor unit: a round number near 0.30 USD, below any usual store price.
        MAP {
            'BIF': 800, 'CLP': 200, 'DJF': 50, 'GNF': 2500, 'ISK': 40, 'JPY': 50, 'KMF': 100, 'KRW': 400,
            'PYG': 2000, 'RWF': 400, 'UGX': 1000, 'VND': 7000, 'VUV': 35, 'XAF': 150, 'XOF': 150, 'XPF': 30
        }[upper(data ->> 'currency')] AS lowest_price,
        -- `amount` should be the price times 100, but is also called cents, which such a currency lacks. It is the price
        -- itself if a hundredth of it could not be one.
        lowest_price IS NOT NULL AND (figure % 100 <> 0 OR figure / 100 < lowest_price) AS is_whole_price
    FROM source
)
SELECT
    data ->> 'user_id' AS player,
    CASE
        WHEN item IS NOT NULL THEN 'purchase'
        WHEN category = 'user' THEN 'session_start'
        WHEN category = 'session_end' THEN 'play'
        WHEN category = 'progression' THEN 'progression_' || parts[1]  -- Start, Fail or Complete
        WHEN category = 'resource' THEN 'resource_' || parts[1]
        WHEN category = 'design' THEN context_type(parts[1])
        ELSE context_type(category)
    END AS type,
    -- A device's clock can be wrong, but no event happens after it arrives.
    least(client_time, try_cast(arrival_ts AS DOUBLE)) AS time,
    game_id AS game,
    item AS prop,
    CASE WHEN item IS NULL THEN nullif(array_to_string(parts[2:], ':'), '') END AS subject,
    CASE
        WHEN category = 'session_end' THEN try_cast(data ->> 'length' AS DOUBLE) / 3600
        WHEN item IS NULL THEN coalesce(try_cast(coalesce(data ->> 'value', data ->> 'score') AS DOUBLE), figure)
    END AS value,
    CASE WHEN bought AND is_whole_price THEN figure WHEN bought THEN figure / 100 WHEN spent THEN abs(figure) END AS amount,
    CASE WHEN bought THEN data ->> 'currency' WHEN spent THEN parts[2] END AS currency,
    data ->> 'cart_type' AS cart_type,
    data ->> 'custom_01' AS custom_01,
    data ->> 'custom_02' AS custom_02,
    data ->> 'custom_03' AS custom_03,
    data ->> 'custom_fields' AS attributes
FROM parsed
WHERE category IS NULL OR category NOT IN ('error', 'sdk_error', 'health', 'sdk_init');
