"""All settings. Arguments take precedence over the environment, and that over the home's graphrec.toml."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

import platformdirs
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PositiveInt,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from graphrec.domain.catalogue import OWN_RELATIONSHIP_TYPES
from graphrec.domain.currencies import Currencies
from graphrec.domain.durations import DAY, HOUR, MINUTE, SECOND, format_duration, parse_duration
from graphrec.domain.eligibility import Rules
from graphrec.domain.event_types import EVENT_TYPES
from graphrec.domain.event_wording import DEFAULT_WORDING, EventWording, check_event_templates, check_wording_texts
from graphrec.domain.ratings import THUMBS
from graphrec.domain.reset_calendar import ResetCalendar, Weekday
from graphrec.domain.source_names import CONTEXT, SourceNames, normalize_type_word
from graphrec.errors import InputError

SETTINGS_FILE_NAME = "graphrec.toml"
SECRET_SETTING_NAMES = ("api_key", "neo4j_password", "maven_mirror")


def _parse_duration_setting(text: object) -> int:
    try:
        return parse_duration(str(text))
    except InputError as error:
        raise ValueError(str(error)) from None


def _normalize_keys(values: dict[str, Any]) -> dict[str, Any]:
    return {key.lower().replace("-", "_"): value for key, value in values.items()}


def _parse_rating_scale(value: object) -> int:
    """Return the highest rating of a scale such as 10, "1-10", "1 to 10" or "thumbs"."""
    if (text := str(value).strip().lower()) == "thumbs":
        return THUMBS
    if match := re.fullmatch(r"(?:[01] ?(?:-|to|\.\.) ?)?([1-9]\d{0,3})", text):
        return int(match[1])
    raise ValueError('write "thumbs", or the highest rating, such as 5, 10 or 100')


def _parse_target_type(name: str) -> str:
    if (target := SourceNames().resolve_type(name.strip().lower())) not in (*EVENT_TYPES, CONTEXT):
        raise ValueError(f"{name!r} is not one of {', '.join(EVENT_TYPES)} or {CONTEXT}")
    return target


def _check_type_words(targets: dict[str, str]) -> dict[str, str]:
    words_by_key: dict[str, str] = {}
    for word, target in targets.items():
        first_word = words_by_key.setdefault(normalize_type_word(word), word)
        if targets[first_word] != target:
            raise ValueError(f"{first_word!r} and {word!r} are the same word, with different types")
    return targets


def _check_game_aliases(aliases: dict[str, str]) -> dict[str, str]:
    for alias, game in aliases.items():
        if not game.strip() or aliases.get(game, game) != game:
            raise ValueError(f"{alias!r} must map to a game id that is not an alias itself")
    return aliases


def _check_relationship_type(name: str) -> str:
    if not name.strip() or name in OWN_RELATIONSHIP_TYPES:
        raise ValueError(f"{name!r} must name a relationship type of your own, not one that graphrec maintains")
    return name


def _check_time_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise ValueError(f"{name[:60]!r} is not an IANA time zone, such as UTC or Asia/Tokyo") from None
    return name


Duration = Annotated[
    int, BeforeValidator(_parse_duration_setting, json_schema_input_type=str), PlainSerializer(format_duration)
]
Age = Annotated[float, Field(ge=0, le=150)]
Currency = Annotated[str, AfterValidator(str.upper)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class _SettingsSection(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _normalize_section_keys(cls, values: Any) -> Any:
        return _normalize_keys(values) if isinstance(values, dict) else values


class RuleSettings(_SettingsSection):
    """The `[rules]` section: eligibility rules for all catalogues. A period is written like "30d".

    \f
    The attributes hold periods in microseconds. The form feed ends the text that the API description shows.
    """

    listed_only: bool = False
    dismissal_period: Duration = 30 * DAY
    dismiss_consumables: bool = False
    max_impressions: PositiveInt | None = None
    impression_period: Duration = DAY
    spending_cap: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    spending_period: Duration = 30 * DAY
    max_price_ratio: Positive | None = None
    default_age: Age | None = None
    min_age_by_tag: dict[str, Age] = {}


class MerchandisingSettings(_SettingsSection):
    """The merchandising settings of one catalogue."""

    pins: tuple[str, ...] = ()
    blocks: tuple[str, ...] = ()
    boosts: dict[str, Positive] = {}
    max_per: dict[str, PositiveInt] = {}


class ShelfSettings(_SettingsSection):
    """A `[[games.shelves]]` entry: one of the operator's own shelves."""

    title: Annotated[str, Field(min_length=1)]
    strategy: Annotated[str, Field(min_length=1)]


class GameSettings(MerchandisingSettings):
    """The `[games]` section."""

    picks: tuple[str, ...] = ()
    shelves: tuple[ShelfSettings, ...] = ()


class PropSettings(MerchandisingSettings):
    """A `[props.GAME]` section. `horizon` is in microseconds."""

    horizon: Duration | None = None
    reasons: Annotated[dict[str, str], AfterValidator(check_event_templates)] = {}
    subjects: Annotated[dict[str, str], AfterValidator(check_wording_texts)] = {}


class TrainSettings(_SettingsSection):
    """The `[train]` section. `every` and `budget` are in microseconds, and `sample` is an event count."""

    every: Annotated[Duration | None, BeforeValidator(lambda text: None if text == "never" else text)] = DAY
    budget: Duration = 4 * MINUTE
    sample: PositiveInt = 3_000_000


class LaunchSettings(_SettingsSection):
    """The `[launches]` section: live demand and exploration. `exploration_period` is in microseconds."""

    follow_demand: bool = True
    exploration_share: Annotated[float, Field(ge=0, le=1)] = 0.1
    exploration_period: Duration = 7 * DAY


class CalendarSettings(_SettingsSection):
    """The `[calendar]` section: when the daily, weekly and monthly purchase limits reset."""

    time_zone: Annotated[str, AfterValidator(_check_time_zone)] = "UTC"
    hour: Annotated[int, Field(ge=0, le=23)] = 0
    week_start: Annotated[Weekday, BeforeValidator(lambda day: str(day).lower())] = "monday"


class CypherSettings(_SettingsSection):
    """The `[cypher]` section: the limits of one query of a Cypher strategy. `timeout` is in microseconds."""

    timeout: Duration = 2 * SECOND
    max_rows: PositiveInt = 10_000


class GraphSettings(_SettingsSection):
    """The `[graph]` section."""

    item_relationships: tuple[Annotated[str, AfterValidator(_check_relationship_type)], ...] = ()


class Settings(BaseSettings):
    """The validated settings of one home, as docs/settings.md describes them. Durations are in microseconds."""

    model_config = SettingsConfigDict(
        env_prefix="GRAPHREC_",
        env_nested_delimiter="__",
        env_ignore_empty=True,
        extra="forbid",
        frozen=True,
        populate_by_name=True,
    )

    format: Literal[1] = 1
    home: Path
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    currency: Currency = "USD"
    rates: dict[Currency, Positive] = {}
    virtual_currencies: tuple[Currency, ...] = ()
    retention: Duration | None = None
    max_silence: Duration = Field(6 * HOUR, validate_default=False)
    """A feed with no new event for this long is reported as silent."""
    rating_scale: Annotated[int, BeforeValidator(_parse_rating_scale)] | None = None
    event_types: Annotated[
        dict[str, Annotated[str, AfterValidator(_parse_target_type)]], AfterValidator(_check_type_words)
    ] = {}
    game_aliases: Annotated[dict[str, str], AfterValidator(_check_game_aliases)] = {}
    rules: RuleSettings = RuleSettings()
    games: GameSettings = GameSettings()
    props: dict[str, PropSettings] = {}
    train: TrainSettings = TrainSettings()
    launches: LaunchSettings = LaunchSettings()
    calendar: CalendarSettings = CalendarSettings()
    cypher: CypherSettings = CypherSettings()
    graph: GraphSettings = GraphSettings()

    api_key: SecretStr | None = None
    neo4j_uri: str | None = Field(None, validation_alias="NEO4J_URI")
    neo4j_username: str = Field("neo4j", validation_alias="NEO4J_USERNAME")
    neo4j_password: SecretStr = Field(SecretStr(""), validation_alias="NEO4J_PASSWORD")
    neo4j_database: str | None = Field(None, validation_alias="NEO4J_DATABASE")
    neo4j_heap_mb: PositiveInt | None = None
    neo4j_page_cache_mb: PositiveInt | None = None
    maven_mirror: SecretStr | None = None
    cache: Path | None = None

    @classmethod
    def from_home(cls, home: str | Path | None = None, **overrides: Any) -> Self:
        """Return the settings of `home`, with `overrides` applied. Raise `InputError` for an invalid setting.

        `home` defaults to GRAPHREC_HOME, and then to the user's data directory.
        """
        directory = Path(home or os.environ.get("GRAPHREC_HOME") or get_default_home()).expanduser().absolute()
        try:
            return cls(home=directory, **overrides)
        except ValidationError as error:
            raise InputError(
                f"A setting in {directory / SETTINGS_FILE_NAME} or the environment is invalid. "
                f"{describe_validation_errors(error)}"
            ) from None
        except SettingsError as error:
            raise InputError(
                f"A GRAPHREC_ variable is invalid: {error}. Lists and tables are written as JSON."
            ) from None

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        """Return the sources in order of precedence: arguments, the environment, and graphrec.toml."""
        return (
            init_settings,
            env_settings,
            InitSettingsSource(cls, _read_settings_file(init_settings()["home"] / SETTINGS_FILE_NAME)),
        )

    @model_validator(mode="after")
    def _check_virtual_currencies(self) -> Self:
        if codes := sorted({self.currency, *self.rates}.intersection(self.virtual_currencies)):
            raise ValueError(f"virtual_currencies lists {codes[0]}, which `currency` or [rates] makes real money")
        return self

    @property
    def currencies(self) -> Currencies:
        """The `currency`, `rates` and `virtual_currencies` settings."""
        return Currencies(self.currency, self.rates, frozenset(self.virtual_currencies))

    @property
    def reset_calendar(self) -> ResetCalendar:
        """The `[calendar]` section."""
        return ResetCalendar(**dict(self.calendar))

    @property
    def source_names(self) -> SourceNames:
        """The `event_types` and `game_aliases` settings."""
        return SourceNames(self.event_types, self.game_aliases)

    def get_rules(self, game: str | None) -> Rules:
        """Return the eligibility rules for `game`'s props, or for the games if `game` is None."""
        return Rules(**dict(self.rules), blocked=frozenset(self.get_merchandising(game).blocks))

    def get_event_wording(self, game: str | None) -> EventWording:
        """Return the wording of `game`'s own events in reasons. The games, with None, have the default."""
        section = None if game is None else self.props.get(game)
        return EventWording(section.reasons, section.subjects) if section else DEFAULT_WORDING

    def get_merchandising(self, game: str | None) -> MerchandisingSettings:
        """Return the merchandising settings for `game`'s props, or for the games if `game` is None."""
        return self.games if game is None else self.props.get(game, PropSettings())


def get_default_home() -> Path:
    """Return the default home directory, in the user's data directory."""
    return platformdirs.user_data_path("graphrec", appauthor=False) / "home"


def describe_validation_errors(error: ValidationError) -> str:
    """Return the location and cause of each validation error, without the input values, which may be secret."""
    descriptions = []
    for details in error.errors():
        location = ".".join(map(str, details["loc"]))
        descriptions.append(f"{location}: {_describe_cause(details)}".lstrip(": "))
    return "; ".join(descriptions)


def _read_settings_file(path: Path) -> dict[str, Any]:
    if not path.is_file():
        return {}
    from graphrec.ingest.readers.text import read_text

    try:
        return _normalize_keys(tomllib.loads(read_text(path)))
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read: {error}") from None


def _describe_cause(details: Any) -> str:
    return "there is no such setting" if details["type"] == "extra_forbidden" else str(details["msg"])
