from dataclasses import replace

import pytest

import dsi_pyro as dsi
from dsi_pyro import downstream
from dsi_pyro.corpus.script import DOMAINS

WORDS = {"from": "town of origin", "to": "town of arrival"}


def described(domain):
    """Return a domain of the synthetic sample as a service. Only the courier's speed is categorical."""
    own = DOMAINS[domain]
    slots = [
        {
            "name": name,
            "description": f"the {WORDS.get(name, name)} of the {domain}",
            "possible_values": slot.values * (name == "speed"),
        }
        for name, slot in [*own.slots.items(), own.offer]
    ]
    slots += [{"name": fact, "description": fact} for fact in own.facts]
    intent = {"name": "Book", "description": f"book {own.things[0]}", "result_slots": own.facts}
    return {"service_name": domain, "slots": slots, "intents": [intent]}


@pytest.fixture(scope="session")
def sample_schema():
    return [described(domain) for domain in DOMAINS]


@pytest.fixture(scope="session")
def few():
    return dsi.sample(4)


@pytest.fixture(scope="session")
def barely_trained(few, sample_schema):
    """A cross encoder that is made to find every slot active and requested, so that it predicts something."""
    tracker = downstream.train_schema(few, sample_schema, steps=1, layers=1, language="en")
    tracker.network.status.output.bias.data[2] += 10
    tracker.network.request.output.bias.data += 10
    return replace(tracker, knows_intents=True)
