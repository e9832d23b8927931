"""Item-to-item lists for games and props: similar items, and what is bought with a cart."""
