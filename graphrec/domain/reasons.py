"""The reasons and shelf titles that players read. Each has a code, arguments and an English template.

No other module formats or parses these texts. docs/reasons.md lists the codes.
"""

from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict, Unpack

from graphrec.domain.items import Items

type ReasonAction = Literal["played", "owned", "had", "carted", "liked", "reviewed", "viewed"]


class ReasonArguments(TypedDict, total=False):
    """The values that fill a reason's template. Each code has a fixed subset of them."""

    item_id: str
    """Omitted if the item is not public. `item_name` is then a placeholder."""
    item_name: str
    action: ReasonAction
    count: int
    total: int
    percent: int
    hours: int
    event_type: str
    subject: str
    role: str
    tags: tuple[str, ...]
    attribute: str
    value: str
    text: str


TEMPLATES: dict[str, str | tuple[str, str]] = {
    # Any list.
    "popular": "Popular with other players",
    "in_shop": "Also in the shop",
    "in_demand": "Selling well right now",
    "exploration": "Newly added to the shop",
    "pinned": "Featured by the shop",
    "boosted": "Promoted by the shop",
    "selected": "Selected by the shop",
    "custom": "{text}",
    "random": "Picked at random",
    "tags_in_common": "Has tags in common with {item_name}",
    "chosen_before": "You chose it before",
    "viewed_before": "You looked at it",
    "friends_own": ("{count} of your friends owns this", "{count} of your friends own this"),
    "friends_own_at_least": ("At least {count} of your friends owns this", "At least {count} of your friends own this"),
    "friends_bought": "{count} of your friends bought this",
    "friends_bought_at_least": "At least {count} of your friends bought this",
    # Games.
    "history": "Because you {action} {item_name}",
    "history_together": "Because you {action} {item_name}, and the two often go together",
    "history_tags": "Because you {action} {item_name}, which has similar tags",
    "history_title": "Because you {action} {item_name}, which has a similar title",
    "history_description": "Because you {action} {item_name}, which has a similar description",
    "history_content": "Because you {action} {item_name}, which is similar",
    "searched": 'Because you searched for "{text}"',
    "similar_taste": "Chosen by players whose taste is like yours",
    "library_tags": "Like your games: {tags}",
    "library_description": "Like your games: a similar description",
    "library_content": "Like your games: similar content",
    "suitable_tags": "Shares tags with games that suit you: {tags}",
    "friend_of_friend": "Owned by a friend of a friend",
    "friend_circle": "Like the games in your circle of friends",
    "trending": "Trending now",
    "top_seller": "A top seller",
    "editors_pick": "An editor's pick",
    "popular_in_tag": "Popular in {tags}",
    "popular_with_age": "Popular with players aged {value}",
    "popular_in_country": "Popular with players in {value}",
    "popular_on_platform": "Popular with players on {value}",
    "popular_with_attribute": "Popular with players whose {attribute} is {value}",
    "popular_nearby": "Popular with players near you",
    "new": "New in the shop",
    "new_tags": "New, with tags like those of {item_name}",
    "new_title": "New, with a title like that of {item_name}",
    "new_description": "New, with a description like that of {item_name}",
    "new_content": "New, and similar to {item_name}",
    "playtime": (
        "Going by your library, you would play it for about {hours} hours, "
        "longer than we expect of {percent}% of players"
    ),
    # Similar items and carts.
    "players_also_chose": "Players of {item_name} also chose it",
    "buyers_also_chose": "Players who bought {item_name} also chose it",
    "library_players_also_chose": "Players of your games also chose it",
    "same_players": "Chosen by some of the same players",
    "like_item": "Like {item_name}: {tags}",
    "similar_tags": "Shares tags with {item_name}: {tags}",
    "similar_title": "Has a title like {item_name}",
    "similar_description": "Has a description like that of {item_name}",
    "similar_content": "Is close in content to {item_name}",
    "goes_with": "Goes with {item_name}",
    "add_on": "An add-on for {item_name}",
    "bought_together": "Bought together with {item_name} by other players",
    "chosen_together": "Chosen together with {item_name} by other players",
    # Props.
    "parts_held": "You hold {count} of its {total} parts",
    "only_part_held": "You hold the part that it is built from",
    "worth_held": "You hold {percent}% of its worth in parts",
    "missing_part": "A missing part of {item_name}, which you have started",
    "bought_before": "You bought it before",
    "item_viewed": "You looked at {item_name}",
    "item_favourited": "You marked {item_name} as a favourite",
    "item_carted": "You put {item_name} in your cart",
    "item_bought": "You bought {item_name}",
    "item_gained": "You gained {item_name}",
    "item_used": "You used {item_name}",
    "item_sold": "You sold {item_name}",
    "event": 'Suggested after your "{event_type}" event',
    "event_subject": 'Suggested after your "{event_type}" event involving {subject}',
    "event_item": 'Suggested after your "{event_type}" event involving {item_name}',
    "role": "Suits your role, {role}",
    "role_stage": "Bought by {role} players at your stage",
    "affordable": "You can afford it now",
    "much_like": "Much like {item_name}",
    "similar_purchases": "Bought by players whose purchases are like yours",
    "similar_events": "Bought by players whose recent events are like yours",
    "often_bought_with": "Often bought with props that you bought",
    "purchase_pattern": "Fits the pattern of your purchases",
    # Shelf titles. `history`, `trending` and `custom` are titles too.
    "shelf_personal": "Picked for you",
    "shelf_featured": "Featured",
    "shelf_catalogue": "In the shop",
    "shelf_popular": "Popular",
    "shelf_friends": "Popular with your friends",
    "shelf_searches": "From your searches",
    "shelf_recent": "Still thinking about it?",
    "shelf_editors_picks": "Editor's picks",
    "shelf_nearby": "Popular near you",
    "shelf_top_sellers": "Top sellers",
    "shelf_tag": "More {tags}",
}
"""By code, the English template, or a pair of them: for a `count` of 1, and for any other."""
_ACTION_VERBS = {
    "played": "played",
    "owned": "own",
    "had": "had",
    "carted": "nearly bought",
    "liked": "like",
    "reviewed": "reviewed",
    "viewed": "looked at",
}


@dataclass(frozen=True)
class ReasonCode:
    """A reason in a form that a game can translate."""

    code: str
    """A stable identifier. Later releases may add codes, so show the English text for an unknown one."""
    arguments: ReasonArguments = field(hash=False)


class Reason(str):
    """The text of a reason, with the `code` and the `arguments` from which it was formatted."""

    __slots__ = ("arguments", "code")
    code: str
    arguments: ReasonArguments

    def to_code(self) -> ReasonCode:
        """Return the code with a copy of the arguments."""
        return ReasonCode(self.code, self.arguments.copy())

    def replace_text(self, text: str) -> Reason:
        """Return a reason with the same code and arguments, and `text`."""
        reason = Reason(text)
        reason.code, reason.arguments = self.code, self.arguments
        return reason

    def rename_subject(self, name: str) -> Reason:
        """Return a reason with the same code and arguments, whose text has `name` in place of the subject."""
        return self.replace_text(create_reason(self.code, **(self.arguments | {"subject": name})))


def create_reason(code: str, **arguments: Unpack[ReasonArguments]) -> Reason:
    """Return the reason whose text is the template of `code`, filled with `arguments`."""
    template = TEMPLATES[code]
    if not isinstance(template, str):
        template = template[arguments["count"] != 1]
    values: dict[str, Any] = dict(arguments)
    if "action" in arguments:
        values["action"] = _ACTION_VERBS[arguments["action"]]
    if "tags" in arguments:
        values["tags"] = ", ".join(arguments["tags"])
    if "event_type" in arguments:
        values["event_type"] = arguments["event_type"].replace("_", " ")
    reason = Reason(template.format_map(values))
    reason.code, reason.arguments = code, arguments
    return reason


def create_item_reason(code: str, items: Items, item: int, **arguments: Unpack[ReasonArguments]) -> Reason:
    """Return the reason that names the item at index `item`. An item that is not public has no id and no real name."""
    item_arguments: ReasonArguments = {"item_id": items.ids[item]} if items.is_public(item) else {}
    item_arguments["item_name"] = items.get_public_name(item)
    return create_reason(code, **(item_arguments | arguments))
