"""A fit's states as labels."""

from dsi_pyro import downstream
from dsi_pyro.downstream.schema_guided.labels import with_induced_states
from dsi_pyro.states.sgd import sgd_services


def test_a_slot_that_was_renamed_since_the_schema_was_written_is_reported(state_fit, few, caplog):
    schema = downstream.read_schema(sgd_services(state_fit.schema))
    key = min(with_induced_states(state_fit, few, schema)[0].user_turns[-1].state)
    assert "lacks" not in caplog.text
    state = with_induced_states(state_fit.reviewed({key: "renamed"}), few, schema)[0].user_turns[-1].state
    assert not {key, "renamed"} & state.keys() and "not learned: 'renamed'" in caplog.text
