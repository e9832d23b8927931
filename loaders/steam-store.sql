-- "Steam Store Games" (Nik Davis, on Kaggle): the store's catalogue, priced in pounds.
-- Ratings, owners and playtimes are left out: they were collected later, and would leak future data into a model.
--
-- columns: appid, name, developer, publisher, platforms, required_age, categories, genres, steamspy_tags, price
-- optional: release_date

-- table: games
SELECT
    appid AS id,
    name,
    match_key(name) AS match_key,
    price,
    'GBP' AS currency,
    required_age AS min_age,
    platforms,
    release_date,
    developer,
    publisher,
    genres AS category,
    categories AS features,
    steamspy_tags AS tags
FROM source;
