from dataclasses import replace

import matplotlib.pyplot as plt
import pytest

import dsi_pyro as dsi
from dsi_pyro.states.schema import Decision


@pytest.fixture(autouse=True)
def no_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def few(features):
    return features.select(range(60))


@pytest.fixture(scope="session")
def worded(hmm_fit):
    """Return a function that gives a loaded fit and dialogues, with one text wherever a user's can stand."""

    def build(text):
        slots = [
            replace(slot, values={text: slot.count}, example=text, suggestion=text, question=text)
            for slot in hmm_fit.schema.slots
        ]
        domains = [text] * len(hmm_fit.schema.domains)
        schema = replace(
            hmm_fit.schema, slots=slots, domains=domains, decisions={slots[0].id: Decision(text)}
        )

        def reworded(turn):
            state = turn.state and {f"{text}-{slot}": value for slot, value in turn.state.items()}
            return replace(turn, text=f"{text} {turn.text}", state=state, spans=None)

        dialogues = (
            dsi.Dialogue(f"{text} {n}", tuple(map(reworded, dialogue.turns)))
            for n, dialogue in enumerate(dsi.sample(24))
        )
        return replace(hmm_fit, schema=schema, features=None), hmm_fit.transform(dsi.Corpus(dialogues))

    return build
