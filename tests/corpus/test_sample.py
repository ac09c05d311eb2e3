from collections import defaultdict
from itertools import pairwise

from dsi_pyro.corpus import read, sample

SAMPLE = sample(120)


def test_a_seed_gives_one_sample():
    assert sample(30) == SAMPLE[:30]
    other = sample(30, seed=1)
    assert not {d.id for d in other} & {d.id for d in SAMPLE}
    assert len({d.turns[0].text + d.turns[2].text for d in [*other, *SAMPLE]}) > 140


def test_domains_share_days_times_and_places():
    domains = defaultdict(set)
    for dialogue in SAMPLE:
        for slot in dialogue.user_turns[-1].state:
            domain, name = slot.split("-")
            domains[name].add(domain)
    assert len(domains["day"]) == 4
    assert all(len(domains[name]) == 2 for name in ("time", "from", "to"))


def test_gold_values_are_said_accepted_or_left_open():
    kinds = set()
    for dialogue in SAMPLE:
        states = pairwise([{}, *(turn.state for turn in dialogue.user_turns)])
        for exchange, (before, after) in zip(dialogue.exchanges(), states, strict=True):
            for slot, (value,) in after.items() - before.items():
                if value in exchange.user.lower():
                    kinds.add("changed" if slot in before else "said")
                else:
                    assert value == "dontcare" or value in exchange.system.lower()
                    kinds.add("open" if value == "dontcare" else "accepted")
    assert kinds == {"said", "changed", "open", "accepted"}


def test_requests_are_answered_and_confirmed_spans_hold_the_value():
    requests = confirmed = 0
    for dialogue in SAMPLE:
        for user, system in zip(dialogue.turns[::2], dialogue.turns[1::2], strict=True):
            values = {slot: system.text[start:end].lower() for start, end, slot in system.spans}
            assert set(user.requests) <= values.keys()
            requests += len(user.requests)
            for slot in (act.replace("-confirm", "") for act in system.acts if "-confirm-" in act):
                assert user.state[slot] == (values[slot],)
                confirmed += 1
    assert requests > 50 and confirmed > 50


def test_the_sample_reads_back_from_every_format(export):
    corpus = read(export(SAMPLE))
    assert [(d.id, [(t.speaker, t.text) for t in d.turns]) for d in corpus] == [
        (d.id, [(t.speaker, t.text) for t in d.turns]) for d in SAMPLE
    ]
    if export.name.startswith("ours"):
        assert corpus == SAMPLE
    if export.name.startswith("convlab"):
        assert [d.user_turns[-1].state for d in corpus] == [d.user_turns[-1].state for d in SAMPLE]
