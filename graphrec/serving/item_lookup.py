"""Finding the item that a person means by an id or a name, or the nearest names if there is none."""

from graphrec.domain.items import Items
from graphrec.domain.near_names import find_near_names, format_suggestion
from graphrec.errors import NotFoundError


class UnknownItemError(NotFoundError):
    """No item has some id or name. `near_items` has the (id, name) of those that may be meant."""

    def __init__(self, message: str, near_items: tuple[tuple[str, str], ...] = ()) -> None:
        labels = [name if name == id else f"{name} ({id})" for id, name in near_items]
        super().__init__(message + format_suggestion(labels))
        self.message, self.near_items = message, near_items


def find_near_items(items: Items, text: str, public_only: bool = False) -> tuple[tuple[str, str], ...]:
    """Return the (id, name) of the items whose name or id is nearest to `text`."""
    indices = (index % len(items) for index in find_near_names(text, (*items.names, *items.ids)))
    return tuple(
        (items.ids[index], items.names[index])
        for index in dict.fromkeys(indices)
        if not public_only or items.is_public(index)
    )


def get_item_index(items: Items, id: str, public_only: bool) -> int:
    """Return `Items.get_index`. For an unknown `id`, raise `UnknownItemError` with the nearest items."""
    try:
        return items.get_index(id, public_only=public_only)
    except NotFoundError as error:
        raise UnknownItemError(str(error), find_near_items(items, id, public_only)) from None
