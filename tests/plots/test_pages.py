"""The report, and what a notebook shows."""

import base64
import io
import os
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser

import matplotlib.pyplot as plt
import pytest
from PIL import Image

import dsi_pyro as dsi
from dsi_pyro.diagnostics.opening import opening
from dsi_pyro.fitting.sampling import tracked_sample
from dsi_pyro.inference import History
from dsi_pyro.states.predictions import DialoguePrediction, Mention, TurnPrediction

pytestmark = pytest.mark.usefixtures("small_reports")

MARKUP = '"><script>document.title=1</script>$\\x$'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(html)
        self.tags = {tag for tag, _ in self.elements}
        self.text = "".join(text for _, text in self.texts)
        self.pictures = {found["alt"]: found["src"] for tag, found in self.elements if tag == "img"}

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append((self.get_starttag_text() or "", text))

    def first_in(self, tag):
        """Return the text with which each such element begins."""
        pairs = zip([("", ""), *self.texts], self.texts, strict=False)
        return [
            text.strip()
            for (before, _), (start, text) in pairs
            if start.startswith(f"<{tag}") and start is not before
        ]


def written(folder, *arguments, **options):
    fit, *data = arguments
    return Page(dsi.write_report(fit, folder / "report.html", *data, **options).read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def marked_up(worded, tmp_path_factory):
    fit, features = worded(MARKUP)
    return dsi.write_report(fit, tmp_path_factory.mktemp("report") / "report.html", features)


def test_the_report_of_the_hmm_has_its_plots_and_loads_nothing(marked_up):
    page = Page(marked_up.read_text(encoding="utf-8"))
    for title in (
        "Transition",
        "Domain posterior",
        "Posterior predictive",
        "One-to-one scores",
        "Reliability",
    ):
        assert any(picture.startswith(title) for picture in page.pictures), title
    assert "Naming used 12 dialogues, and scoring 12 others" in page.text
    assert page.first_in("h2") == [
        "Topics",
        "Slots",
        "Turns that the model is least sure of",
        "Training and checks",
    ]
    assert "Latent space" not in page.text
    assert "Not shown" not in page.text
    for source in page.pictures.values():
        assert Image.open(io.BytesIO(base64.b64decode(source.removeprefix("data:image/png;base64,")))).width
    addresses = [found[key] for _, found in page.elements for key in ("src", "href") if key in found]
    assert all(address.startswith(("data:", "#")) for address in addresses)
    assert "script" not in page.tags
    assert MARKUP in page.text


def in_browser(file, profile, *more):
    if not (browser := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    flags = "--headless --disable-gpu --disable-background-networking --disable-component-update --dump-dom"
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *flags.split(), *more, *as_root, f"--user-data-dir={profile}", file.as_uri()]
    return Page(
        subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    )


def test_a_browser_reads_the_users_markup_as_text(marked_up, tmp_path):
    page = in_browser(marked_up, tmp_path)
    assert page.first_in("title") == ["DSI-HMM: a dsi-pyro report"]
    assert "script" not in page.tags
    assert MARKUP in page.text
    assert page.pictures == Page(marked_up.read_text(encoding="utf-8")).pictures


@pytest.mark.parametrize("width", [390, 1280])
def test_a_click_on_a_slot_shows_its_marked_values_and_the_page_fits_the_screen(marked_up, tmp_path, width):
    """The report runs no script, so a page around it does the clicking."""
    (outer := tmp_path / "outer.html").write_text(
        f"""<iframe width="{width}" height="800" src="{marked_up.as_uri()}"></iframe><script>
        onload = () => {{
            const page = frames[0].document, slot = page.querySelector(".slot:has(mark)");
            const marked = () => slot.querySelector("mark").checkVisibility(), before = marked();
            slot.querySelector("summary").click();
            const root = page.documentElement;
            document.title = [before, marked(), root.scrollWidth <= root.clientWidth];
        }}</script>"""
    )
    page = in_browser(outer, tmp_path, "--allow-file-access-from-files")
    assert page.first_in("title") == ["false,true,true"]


def test_the_report_opens_with_the_dialogues_and_marks_each_slots_own_values(state_fit, few):
    fit, corpus = state_fit, few.corpus
    found = opening(fit, tracked_sample(fit, corpus).tracked)
    slots = [slot for topic in found["topics"] for slot in topic["kept"] if slot["dialogues"]]
    assert len(slots) > 10 and all(slot["excerpts"] for slot in slots)
    messages = [(slot, message) for slot in slots for excerpt in slot["excerpts"] for message in excerpt]
    marks = [
        (message.speaker, text.lower() in fit.schema.by_id[slot["slot"]].values)
        for slot, message in messages
        for text, marked in message.pieces
        if marked
    ]
    assert sum(own for _, own in marks) > 0.9 * len(marks) and ("system", True) in marks
    assert any(message.corrects for _, message in messages)


def test_the_report_of_a_model_with_z_names_on_the_given_dialogues(gm_fit, features, tmp_path):
    page = written(tmp_path, gm_fit, features.select(range(10)), name_on=features.select(range(10, 50)))
    assert {"z under DSI-GM", "Prior against aggregate posterior", "Components' shares and weights"} <= set(
        page.pictures
    )
    assert "Naming used 40 dialogues, and scoring 10 others" in page.text
    assert not plt.get_fignums()


def test_the_report_of_a_loaded_default_fit_leaves_nothing_out(state_fit, tmp_path):
    state_fit.save(tmp_path / "run")
    loaded = dsi.load(tmp_path / "run")
    alone = set(written(tmp_path, loaded).pictures)
    assert {"Revision rates against their prior", "Transition probabilities", "Top values", "ELBO"} <= alone
    page = written(tmp_path, loaded, state_fit.features.corpus[:24])
    assert {
        "Mentions by the vectors of their words",
        "Values by the log odds of DSI-State's guide",
        "Prior predictive check",
        "Domain posterior",
    } <= set(page.pictures) - alone
    assert any("→" in title for title in page.pictures)
    assert "mark" in page.tags
    assert "Not shown" not in page.text


@pytest.mark.parametrize("text", ["It is.", ""])
def test_dialogues_with_no_mention_give_a_report_that_says_so(state_fit, tmp_path, text):
    page = written(tmp_path, state_fit, dsi.Corpus([dsi.Dialogue("d", (dsi.Turn("user", text),))]))
    assert "Not shown: the fit finds no value" in page.text
    assert "Example dialogues" not in page.text


def test_a_loaded_fit_has_a_shorter_report_with_every_slot(base_fit, tmp_path):
    page = written(tmp_path, replace(base_fit, features=None, history=History()))
    assert set(page.pictures) == {"Top values"}
    assert "No dialogues were given" in page.text and "400fitted dialogues" in page.text
    schema, cells = base_fit.schema, page.first_in("td")
    for slot in schema.slots:
        assert slot.id in cells if schema.keeps(slot) else f"{slot.id} (" in page.text


def test_one_unlabelled_turn_gives_a_report_that_says_what_is_missing(base_fit, tmp_path):
    corpus = dsi.Corpus([dsi.Dialogue("d", (dsi.Turn("user", "A ferry on Friday"),))])
    page = written(tmp_path, base_fit, corpus)
    assert "Not shown: a map of z needs 4 turns or more" in page.text
    assert "Against gold states" not in page.text


def test_a_refused_report_leaves_the_old_one(hmm_fit, few, tmp_path):
    path = tmp_path / "report.html"
    path.write_text("old")
    with pytest.raises(dsi.DSIError, match="also naming dialogues"):
        dsi.write_report(hmm_fit, path, few, name_on=few)
    with pytest.raises(dsi.DSIError, match="other dialogues to score"):
        dsi.write_report(replace(hmm_fit, features=None), path, name_on=few)
    with pytest.raises(dsi.DSIError, match="cannot write"):
        dsi.write_report(hmm_fit, path / "within.html", few)
    assert path.read_text() == "old"


def test_a_notebook_shows_markup_as_text_and_no_mathematics(worded):
    fit, features = worded(MARKUP)
    for shown in (fit, fit.predict(features)[0]):
        page = Page(shown._repr_html_())
        assert "script" not in page.tags
        assert MARKUP in page.text
        assert {"tex2jax_ignore", "mathjax_ignore"} <= set(page.elements[0][1]["class"].split())


def test_a_dialogue_highlights_what_is_in_the_state():
    text = "Not Ely but New York, with parking, thanks"

    def mention(span, slot, probability=0.9):
        return Mention(span, text.index(span), text.index(span) + len(span), slot, probability, span.lower())

    found = [mention("Ely", "to"), mention("York", "junk", 1.0), mention("New York", "to")]
    found += [mention("parking", "park"), mention("thanks", "junk")]
    state = {"to": "new york", "park": "yes"}
    turn = TurnPrediction(state | {"day": None}, state | {"size": "2"}, found, ["price"])
    dialogue = dsi.Dialogue("d", (dsi.Turn("system", "Where to?"), dsi.Turn("user", text)))
    page = Page(DialoguePrediction("d", [turn], dialogue)._repr_html_())
    assert page.first_in("mark") == ["New York", "parking"]
    assert "Not Ely but New York to, with parking park, thanks" in page.text
    assert page.first_in("s>") == ["day"]
    for part in ("Where to?", "to = new york", "size\xa0=\xa02", "asks for: price"):
        assert part in page.text
    assert "New York" in Page(DialoguePrediction("d", [turn])._repr_html_()).first_in("mark")
