from itertools import permutations

import pytest

from graphrec.store.experiments import ExperimentEntry, read_entrants, write_entries


@pytest.mark.parametrize("times", list(permutations([1, 2, 3])))
def test_a_players_earliest_entry_is_stored_in_any_write_order(graph, times):
    graph.execute_write(
        lambda transaction: transaction.run_update("experiments/start", name="spring", plan="{}", power=None, time=0)
    )
    entries = [ExperimentEntry("p", 0, time, f"country {time}", None) for time in times]
    write_entries(graph, {"spring": entries[:2]})
    write_entries(graph, {"spring": entries[2:]})
    assert [stored_entries for _, stored_entries in read_entrants(graph, "spring")] == [
        [ExperimentEntry("p", 0, 1, "country 1", None)]
    ]
