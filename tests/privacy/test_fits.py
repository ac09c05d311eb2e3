"""Nothing that is written of a fit holds a private detail, and its predictions hold them all."""

import json
import re
import shutil
from pathlib import Path

import arviz as az
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from typer.testing import CliRunner

import dsi_pyro as dsi
from dsi_pyro.cli import app
from dsi_pyro.corpus.dialogue import Dialogue, Turn
from dsi_pyro.features.settings import FeatureSettings
from dsi_pyro.features.spans.lexicon import Lexicon, learn_masker, learn_spelling
from dsi_pyro.runs.layout import from_files, to_files
from dsi_pyro.text.languages import load_language
from dsi_pyro.text.private import shape

pytestmark = pytest.mark.usefixtures("few_simulations")

MODELS = {
    "state": (dsi.DSIState(), None),
    "hmm": (dsi.DSIHMM(), dsi.Training(steps=20)),
    "gm": (dsi.DSIGM(prior=dsi.priors.Mixture(4), slots=60), dsi.Training(steps=50, check_every=25)),
}
RELEASED = Path(__file__).parents[1] / "fixtures" / "v1"


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DSI_PYRO_CACHE", str(folder := tmp_path_factory.mktemp("cache")))
        yield folder


@pytest.fixture(scope="module", params=MODELS)
def fit(request, chats, cache):
    model, training = MODELS[request.param]
    return dsi.fit(chats.corpus, model, training=training)


@pytest.fixture
def drawn(monkeypatch):
    """The text of every figure that would be saved. No search reads the pixels, so none are made."""
    texts = []

    def record(figure, *arguments, **options):
        texts.extend(text.get_text() for text in figure.findobj(Text))

    monkeypatch.setattr(Figure, "savefig", record)
    return texts


def page(path):
    return re.sub(r"base64,[^\"]+", "", path.read_text())


def test_the_search_finds_what_is_there(chats, leaks, tmp_path):
    dsi.write(chats.corpus, tmp_path / "chats.jsonl")
    assert leaks(tmp_path, chats.of()) == set(chats.of())
    assert leaks('["4111", "1111"]', ["4111-1111"])
    (tmp_path / "chats.jsonl").write_bytes(b"\xf0\x00\xe2Ferry\xff\x01 4111\n1111\x80")
    assert leaks(tmp_path, ["ferry", "4111-1111", "monday"]) == {"ferry", "4111-1111"}


def test_a_dropped_slots_values_stay_out_of_the_report(hmm_fit, drawn, tmp_path):
    days = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
    # A slot of "this friday" and the like has a day among its values too.
    slots = [slot.id for slot in hmm_fit.schema.slots if set(days) & set(" ".join(slot.values).split())]
    dialogues = dsi.Corpus([d for d in dsi.sample(40) if any("Monday" in turn.text for turn in d.turns)])
    assert "Monday" in hmm_fit.masked(hmm_fit.predict(dialogues)[0])._repr_html_()
    reviewed = hmm_fit.reviewed(dict.fromkeys(slots, False))
    text = "\n".join([page(dsi.write_report(reviewed, tmp_path / "report.html", dialogues)), *drawn]).lower()
    assert not [day for day in days if day in text]


def test_a_run_its_sheets_and_its_schema_hold_no_detail(fit, chats, leaks, tmp_path):
    fit.save(tmp_path / "run")
    for name in ("slots.csv", "slots.xlsx", "schema.json"):
        fit.write_slots(tmp_path / name)
    assert not leaks(tmp_path, chats.of())
    assert not leaks(fit._repr_html_(), chats.of())
    services = json.loads((tmp_path / "schema.json").read_text())
    assert not [v for each in services for slot in each["slots"] for v in slot["possible_values"] if "#" in v]


def test_a_private_slot_is_known_by_its_shape_and_the_others_by_their_values(fit):
    values = {value for slot in fit.schema.slots for value in slot.values}
    assert {"xxxxxxxx@xxxxxxx.xxx", "#### #### #### ####", "monday"} <= values


def test_no_stretch_of_a_number_that_is_read_out_is_learned():
    """Stretches that overlap would give the whole number."""
    said = "A ferry to Port Saltby. Ring oh four five three nine one four eight eight zero three"
    corpus = dsi.Corpus(Dialogue(str(i), (Turn("user", said + "!" * i),)) for i in range(5))
    english = load_language("en", True)
    spelling, masker = learn_spelling(corpus, english), learn_masker(corpus, english)
    lexicon, _ = Lexicon.learn(corpus, spelling, masker, FeatureSettings())
    assert "port saltby" in lexicon.strings
    learned = [*lexicon.words, *lexicon.strings, *lexicon.links, *lexicon.terms, *lexicon.masker.words]
    assert not re.search(r"\d|four|eight", " ".join(learned))


def test_the_cache_holds_no_text(fit, chats, cache, leaks):
    assert not leaks(cache, [*chats.of(), "monday", "ferry", "courier"])


def test_predictions_keep_the_true_values(fit, chats, leaks):
    found = [m.value for each in fit.predict() for turn in each.turns for m in turn.candidates]
    wanted = set(chats.of("card", "email"))
    assert len(leaks("\n".join(found), wanted)) > 0.95 * len(wanted)


def test_a_report_and_its_plots_hold_no_detail(fit, chats, leaks, drawn, tmp_path):
    text = page(dsi.write_report(fit, tmp_path / "report.html", chats.corpus[:8]))
    assert re.search(r"I have noted [#xX(+]", text) and drawn
    assert not leaks("\n".join([text, *drawn]), chats.of())


def test_the_overview_and_a_rasa_project_hold_no_detail(fit, chats, leaks, tmp_path):
    some = fit.features.select(range(60))
    dsi.write_rasa(fit, tmp_path, some)
    assert re.search(r"\[[#xX(+]", (tmp_path / "data" / "nlu.yml").read_text())
    overview = dsi.summarize(fit, some)
    for name in "topics", "slots", "values", "order", "doubts":
        getattr(overview, name).to_csv(tmp_path / f"{name}.csv")
    assert overview.values.masked.any() and not leaks(tmp_path, chats.of())


def test_no_masked_dialogue_holds_a_detail(fit, chats, leaks):
    predictions = fit.predict()
    assert leaks(predictions[0]._repr_html_(), chats.of())
    assert not leaks("\n".join(fit.masked(each)._repr_html_() for each in predictions), chats.of())


def test_an_arviz_file_holds_no_detail(fit, chats, leaks, tmp_path):
    dsi.to_arviz(fit, draws=2, dialogues=10, limit=None, path=tmp_path / "fit.nc")
    exported = az.from_netcdf(tmp_path / "fit.nc")
    labels = [str(label) for axis in exported["posterior"].coords.values() for label in axis.values]
    assert labels and not leaks("\n".join(labels), chats.of()) and not leaks(tmp_path, chats.of())


def test_what_is_written_from_a_version_1_run_is_masked(leaks, tmp_path):
    """The released run is given details in all the places where version 1 stored them."""
    card, rare = "4111 1111 1111 1111", "quillon"
    old = from_files({file.name: file.read_bytes() for file in (RELEASED / "hmm").iterdir()}, "hmm")
    slot, featurizer = old.documents["slots"]["slots"][0], old.documents["featurizer"]
    common = next(iter(slot["values"]))
    slot["values"] = {card: 50, rare: 2} | slot["values"]
    slot["example"] = f"I need {common} for {rare.title()}, on {card}"
    old.documents["slots"]["verdicts"][0][card] = "slot"
    featurizer["phrasebook"]["spellings"][card] = card
    featurizer["values"][-1] = card
    (run := tmp_path / "old").mkdir()
    for name, content in to_files(old).items():
        (run / name).write_bytes(content)
    assert json.loads((run / "run.json").read_text())["version"] == 1
    assert leaks(run, [card, rare]) == {card, rare}

    fit = dsi.load(run)
    assert fit.schema.slots[0].example == f"I need {common} for Xxxxxxx, on {shape(card)}"
    (out := tmp_path / "out").mkdir()
    fit.save(out / "saved")
    fit.write_slots(out / "schema.json")
    (out / "report.html").write_text(page(dsi.write_report(fit, tmp_path / "report.html")))
    shutil.copytree(run, out / "reviewed")
    for command in (["slots", run, "--out", out / "slots.csv"], ["review", out / "reviewed", "--suggested"]):
        assert CliRunner().invoke(app, list(map(str, command))).exit_code == 0
    assert not leaks(out, [card, rare])
    scored = dsi.read(RELEASED / "scored.jsonl.gz")
    assert dsi.load(out / "saved").predict(scored) == fit.predict(scored)
