import pytest

from graphrec.props.two_stage.config import PropTrainingConfig


@pytest.mark.parametrize("purchase_count", [60_000, 150_000, 150_001, 400_000, 10**8])
@pytest.mark.parametrize(("prop_count", "max_sample_count"), [(200, 1_200_000), (2_300, 300_000)])
def test_the_mlps_of_a_large_log_share_one_budget_of_samples(purchase_count, prop_count, max_sample_count):
    config = PropTrainingConfig(purchase_count, prop_count)
    [fold_config] = config.list_mlp_configs()
    final_config = config.build_warm_start_config() if config.uses_warm_start else fold_config

    sample_count = sum(run.step_count * run.batch_size for run in (fold_config, final_config))

    assert max_sample_count / 3 < sample_count <= max_sample_count
