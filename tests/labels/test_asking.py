import dsi_pyro as dsi
from dsi_pyro.fitting.asking import cover


def test_common_lessons_come_first_and_repeats_count_for_less():
    pool = [{"rare"}, {"day", "time"}, {"day", "time"}, {"day", "time"}, {"to", "from"}, {"to"}, set()]
    assert cover(pool, 2) == [1, 4]
    assert cover(pool, 1, shown=[{"day", "time"}] * 3) == [4]
    assert sorted(cover(pool, 9)) == list(range(len(pool)))


def test_the_choice_shows_more_values_than_a_random_one_and_reads_no_label(state_fit):
    logs = dsi.sample(60)
    bare = dsi.Corpus(dsi.Dialogue(d.id, tuple(dsi.Turn(t.speaker, t.text) for t in d.turns)) for d in logs)
    chosen, drawn = (dsi.ask(state_fit, logs, 8, random=random) for random in (False, True))

    def values(sheet):
        return {pair for each in sheet.dialogues for turn in each.user_turns for pair in turn.state.items()}

    assert len(values(chosen)) > len(values(drawn))
    assert chosen.table().equals(dsi.ask(state_fit, bare, 8).table())
