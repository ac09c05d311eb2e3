"""No private detail reaches a table of values, even when the labels have them all."""

import dsi_pyro as dsi


def test_the_values_of_a_table_are_masked(chats, leaks, state_fit, tmp_path):
    # Twice, so that a value that two dialogues have would be common if labels and inputs both counted.
    twice = dsi.Corpus([*chats.corpus[:60], *(dsi.Dialogue(f"{d.id}!", d.turns) for d in chats.corpus[:60])])
    result = dsi.prevalence(state_fit, twice, values=True, labelled=twice, state_draws=0, draws=20)
    result.write(tmp_path / "values.csv")
    result.to_arviz(tmp_path / "values.nc")
    result.plot(["customer-name", "customer-phone"]).figure.savefig(tmp_path / "values.svg")
    assert result.table.query("slot == 'customer-phone'").value.str.contains("#").all()
    assert not leaks(tmp_path, chats.of()) and not leaks(str(result), chats.of())


def test_the_labels_do_not_show_the_values_of_a_dropped_slot(state_fit):
    days = [slot.id for slot in state_fit.schema.slots if "monday" in slot.values]
    for fit, shown in (state_fit, True), (state_fit.reviewed(dict.fromkeys(days, False)), False):
        table = dsi.prevalence(fit, values=True, labelled=dsi.sample(100), state_draws=0, draws=20).table
        assert (table.value == "monday").any() == shown
