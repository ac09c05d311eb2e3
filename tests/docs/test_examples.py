"""Run the manual's Python examples, on a small sample and for a few steps."""

import re
import sys
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import ModuleType

import pandas as pd
import pyro
import pytest
from distributed import LocalCluster
from matplotlib import pyplot

import dsi_pyro as dsi
from dsi_pyro import downstream, inference
from dsi_pyro.inference import own_guide
from dsi_pyro.models import seeded
from dsi_pyro.models.amortized import start

ROOT = Path(__file__).parents[2]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
    if "```python" in page.read_text("utf-8")
]
DIALOGUES, FOR_TOPICS, STEPS = 30, 100, 2


@pytest.fixture(scope="module")
def small_features():
    return dsi.featurize(dsi.sample(DIALOGUES))


@pytest.fixture(scope="module")
def small_fit(small_features):
    return dsi.fit(small_features.corpus, training=dsi.Training(steps=STEPS))


@pytest.fixture
def few_steps(monkeypatch):
    fit, train = dsi.fit, inference.train

    def short(training):
        return replace(training or dsi.Training(), steps=STEPS)

    def short_fit(*arguments, training=None, **options):
        return fit(*arguments, training=short(training), **options)

    def short_train(model, training, stopping=None, settings=None, *arguments, **options):
        return train(model, training, stopping, short(settings), *arguments, **options)

    monkeypatch.setattr(dsi, "fit", short_fit)
    monkeypatch.setattr(dsi, "to_arviz", partial(dsi.to_arviz, draws=5))
    monkeypatch.setattr(dsi, "compare", partial(dsi.compare, samples=25))
    few = {"data": dsi.sample(20), "training": dsi.Training(steps=1)}
    monkeypatch.setattr(dsi, "sensitivity", partial(dsi.sensitivity, **few))
    monkeypatch.setattr(inference, "train", short_train)
    monkeypatch.setattr(own_guide, "MOST_DRAWS", STEPS)
    monkeypatch.setattr(start, "PRETRAINING_STEPS", STEPS)
    monkeypatch.setattr(downstream, "train_tracker", partial(downstream.train_tracker, steps=STEPS))
    for name, small in {"pretrain": {"layers": 1}, "train_replies": {}}.items():
        monkeypatch.setattr(downstream, name, partial(getattr(downstream, name), steps=1, batch=4, **small))
    monkeypatch.setattr(downstream, "train_intents", partial(downstream.train_intents, epochs=1, layers=1))
    monkeypatch.setattr(downstream, "train_knowledge", partial(downstream.train_knowledge, steps=1, width=16))
    monkeypatch.setattr(downstream, "train_persona", partial(downstream.train_persona, steps=1, layers=1))
    monkeypatch.setattr(downstream, "train_schema", partial(downstream.train_schema, steps=1))
    for name in "train_acts", "train_responses", "train_rewriter", "train_tone", "compare_states":
        monkeypatch.setattr(downstream, name, partial(getattr(downstream, name), epochs=1, width=32))


@pytest.fixture
def users_files(tmp_path, monkeypatch):
    """Work in a folder that has the files which the examples read."""
    monkeypatch.chdir(tmp_path)
    rows = [(d.id, turn.speaker, turn.text) for d in dsi.sample(DIALOGUES) for turn in d.turns]
    for name in "logs.csv", "export.csv", "today.csv":
        pd.DataFrame(rows, columns=["Chat ID", "Sender", "Message"]).to_csv(name, index=False)
    for seed, names in enumerate([("naming.jsonl", "dev.jsonl"), ("scored.jsonl", "test.jsonl")], 1):
        for name in names:
            dsi.write(dsi.sample(DIALOGUES // 2, seed), name)


@pytest.fixture
def on_this_machine(small_features):
    """Give a function that swaps an example's sample, GPU, encoder and scheduler for the test's own."""
    with ExitStack() as stack:

        def own_scheduler(_):
            cluster = LocalCluster(
                n_workers=1,
                processes=False,
                protocol="tcp",
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
            )
            return repr(stack.enter_context(cluster).scheduler_address)

        def swap(code):
            size = FOR_TOPICS if "plots.transitions" in code else DIALOGUES
            code = code.replace("dsi.sample()", f"dsi.sample({size})")
            code = code.replace('"cuda"', '"cpu"')
            code = code.replace('"/models/minilm"', repr(small_features.featurizer.settings.encoder))
            return re.sub(r'"(tcp|tls)://.*?"', own_scheduler, code)

        yield swap


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
@pytest.mark.usefixtures("users_files", "few_steps", "small_reports")
def test_the_examples_of_a_page_run_in_order(page, small_features, small_fit, on_this_machine, monkeypatch):
    text = page.read_text("utf-8")
    examples = list(EXAMPLE.finditer(text))
    assert len(examples) == text.count("```python")
    if re.findall(r'(save|load)\("run"', text)[:1] == ["load"]:
        small_fit.save("run")

    # The names that a page may use without making them.
    session = ModuleType("example")
    monkeypatch.setitem(sys.modules, session.__name__, session)
    names = vars(session)
    names.update(
        dsi=dsi, priors=dsi.priors, corpus=small_features.corpus, features=small_features, fit=small_fit
    )
    if re.search(r"\bmodel\b", "".join(example[1] for example in examples)):
        names["model"] = inference.start_model(
            dsi.DSIGM(prior=dsi.priors.StickBreaking(6), slots=20),
            small_features.sizes,
            small_features.training,
        )

    with seeded(0), pyro.get_param_store().scope(), ExitStack() as stack:
        stack.callback(pyplot.close, "all")
        stack.callback(lambda: "client" in names and names["client"].close())
        for example in examples:
            padding = "\n" * text.count("\n", 0, example.start(1))  # so that a traceback has the page's lines
            exec(compile(padding + on_this_machine(example[1]), page, "exec"), names)
