import dsi_pyro as dsi


def test_the_seed_alone_decides_the_sample_and_no_label_is_read(state_fit):
    logs = dsi.sample(60)
    bare = dsi.Corpus(dsi.Dialogue(d.id, tuple(dsi.Turn(t.speaker, t.text) for t in d.turns)) for d in logs)
    first, longer, other = (dsi.ask(state_fit, logs, n, seed=seed) for n, seed in ((4, 0), (8, 0), (4, 1)))
    assert list(first.dialogues) == list(longer.dialogues)[:4] != list(other.dialogues)
    assert first.table().equals(dsi.ask(state_fit, bare, 4).table())
