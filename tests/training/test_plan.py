from dataclasses import replace

from graphrec.domain.durations import DAY, MINUTE
from graphrec.settings import Settings
from graphrec.store.model_registry import CatalogueManifest, ModelVersion
from graphrec.training.pipeline import build_training_options
from graphrec.training.plan import plan_manual_training, plan_migration, plan_scheduled_training

GAMES = ("Open", "set")
SERVING_VERSION = ModelVersion(
    1, 0, 0, 0, tuple(CatalogueManifest(game, {"miml": "stem"}, horizon=5 * MINUTE) for game in GAMES)
)


def read_settings(directory):
    (directory / "graphrec.toml").write_text('[props.Open]\npins = ["gems"]\n[props.set]\nhorizon = "1d"\n')
    return Settings.from_home(directory)


def get_horizons(plan, settings):
    return [build_training_options(settings, game, plan.get_horizon(game)).horizon for game in GAMES]


def test_a_scheduled_training_keeps_the_serving_horizons_that_the_settings_do_not_set(tmp_path):
    settings = read_settings(tmp_path)
    assert get_horizons(plan_scheduled_training(SERVING_VERSION, settings), settings) == [5 * MINUTE, DAY]
    assert settings.props["Open"].pins == ("gems",)


def test_a_migration_keeps_every_horizon_and_a_full_manual_training_keeps_none(tmp_path):
    settings = read_settings(tmp_path)
    assert get_horizons(plan_migration(SERVING_VERSION), settings) == [5 * MINUTE, 5 * MINUTE]
    assert get_horizons(plan_manual_training(SERVING_VERSION, (), None), settings) == [None, DAY]


def test_training_one_strategy_copies_current_models_and_refits_outdated_ones():
    plan = plan_manual_training(SERVING_VERSION, ["random"], None)
    assert (plan.base_version, plan.inherited_strategies) == (SERVING_VERSION, {})
    plan = plan_manual_training(replace(SERVING_VERSION, format=1), ["random"], None)
    assert (plan.base_version, plan.inherited_strategies) == (None, {"Open": ("miml",), "set": ("miml",)})


def test_a_migration_adds_similar_items_to_a_catalogue_that_has_a_default():
    parts = (CatalogueManifest(None, {"default": "stem"}), *SERVING_VERSION.parts[:1])
    plan = plan_migration(replace(SERVING_VERSION, parts=parts))
    assert plan.inherited_strategies == {None: ("default", "similar"), "Open": ("miml",)}
