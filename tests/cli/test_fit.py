import os
import shutil
import socket
from functools import partial
from pathlib import Path

import pytest
import torch

import dsi_pyro as dsi
from dsi_pyro.cli.recipe import Recipe, choose_recipe
from dsi_pyro.fitting import procedure
from dsi_pyro.inference.checkpoint import Progress
from dsi_pyro.text.encoder import load_encoder

STEPS = "[training]\nsteps = 6\ncheck_every = 2\n"
SMALL = f'type = "DSIBase"\nslots = 20\n\n{STEPS}'


def manifest(run):
    """It has the checksums of all the run's files."""
    return Path(run, "run.json").read_text()


@pytest.fixture
def small(files, short_pretraining):
    (files / "small.toml").write_text(SMALL)
    return "fit logs.jsonl --priors small.toml"


def test_options_reach_the_fit(cli, small):
    cli(f"{small} --out a --model base --seed 3 --steps 4 --restarts 2")
    fit = dsi.load("a")
    training = dsi.Training(steps=4, check_every=2)
    expected = dsi.fit(dsi.read("logs.jsonl"), dsi.DSIBase(slots=20), seed=3, restarts=2, training=training)
    assert (fit.seed, fit.history, fit.schema) == (expected.seed, expected.history, expected.schema)
    cli("fit logs.jsonl --out b --start-from a --steps 1")
    later = dsi.load("b")
    assert later.model.spec == fit.model.spec and later.history.steps == [0, 1]
    assert later.history.held_out["elbo"][0] == pytest.approx(max(fit.history.held_out["elbo"]))
    assert not list(Path().rglob(".partial-*"))


def test_options_reach_the_default_model(cli, files):
    cli("fit logs.jsonl --out a --seed 3 --steps 2 --restarts 2")
    fit = dsi.load("a")
    expected = dsi.fit(dsi.read("logs.jsonl"), seed=3, restarts=2, training=dsi.Training(steps=2))
    assert (fit.model.spec, fit.history.steps) == (dsi.DSIState(), [0, 2])
    assert (fit.seed, fit.history, fit.schema) == (expected.seed, expected.history, expected.schema)
    Path("still.toml").write_text('search = { type = "Search", moves = "" }')
    cli("fit logs.jsonl --out b --start-from a --steps 1 --priors still.toml")
    later = dsi.load("b")
    assert later.schema.domains == fit.schema.domains and len(later.history.moves) == 1
    assert later.history.held_out["elbo"][0] == pytest.approx(max(fit.history.held_out["elbo"]), abs=0.5)


@pytest.mark.parametrize(
    ("text", "extractor", "kind", "note"),
    [
        ("acts = 8", None, dsi.DSIHMM, "has its settings and no type.\n"),
        ("seeds = []", None, dsi.DSIHMM, "pass --model state"),
        ("", "linguistic", dsi.DSIHMM, "takes no extractor"),
        ('type = "DSIHMM"', "linguistic", dsi.DSIHMM, ""),
        ("seeds = []\ndiscount = 0.5", None, dsi.DSIState, ""),
        ("[readout]\nthreshold = 0.6", "phrases", dsi.DSIState, ""),
    ],
)
def test_what_was_written_for_dsi_hmm_fits_it_and_says_so(tmp_path, capsys, text, extractor, kind, note):
    (tmp_path / "a.toml").write_text(text)
    assert type(choose_recipe(None, False, str(tmp_path / "a.toml"), None, extractor).model) is kind
    said = capsys.readouterr().err
    assert note in said and bool(said) == bool(note)


def test_a_file_of_dsi_hmms_settings_with_no_type_reaches_the_run(cli, files):
    Path("old.toml").write_text("acts = 8")
    cli("fit logs.jsonl --out a --priors old.toml --steps 1")
    assert dsi.load("a").model.spec == dsi.DSIHMM(acts=8)


def test_the_linguistic_extractor_needs_no_model(cli, files):
    pytest.importorskip("en_core_web_sm")
    cli("fit logs.jsonl --out a --extractor linguistic --steps 1")
    features = dsi.featurize(dsi.read("logs.jsonl"), extractor="linguistic")
    fit = dsi.fit(features, training=dsi.Training(steps=1))
    assert fit.model.spec == dsi.DSIHMM() and fit.schema == dsi.load("a").schema


def test_the_papers_recipe(cli, files):
    pytest.importorskip("en_core_web_sm")
    Path("few.toml").write_text("slots = 20\n")
    cli("fit naming.jsonl --out a --paper --model base --priors few.toml --steps 1")
    fit = dsi.load("a")
    assert (fit.model.spec, fit.readout) == (dsi.DSIBase.paper(slots=20), dsi.ReadOut.paper())
    assert (fit.featurizer.settings.extractor, fit.featurizer.settings.dimensions) == ("linguistic", 256)


def test_a_toml_file_is_laid_over_the_defaults(tmp_path):
    readout = dsi.ReadOut(temperature=2, ceiling=0.8)
    assert choose_recipe(None, False, None, None) == Recipe(dsi.DSIState(), dsi.Training(), readout)
    assert choose_recipe(None, True, None, None).model == dsi.DSIGM.paper()
    text = '\ufeffprior = { type = "StickBreaking", components = 20 }\r\n[readout]\r\nthreshold = 0.6\r\n'
    (tmp_path / "a.toml").write_bytes(text.encode())
    model, _, readout = choose_recipe("gm", False, str(tmp_path / "a.toml"), None)
    assert model == dsi.DSIGM(prior=dsi.priors.StickBreaking(20))
    assert readout == dsi.ReadOut(threshold=0.6, ceiling=0.7)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("slots = ", "not valid TOML"),
        ("a = " + "[" * 2000, "not valid TOML"),
        ('type = "Mixture"', "type must be one of DSIBase, DSIGM, DSIHMM"),
        ('type = "DSIHMM"', "describes a DSIHMM, but --model is gm"),
        ("slotz = 3", "DSIGM has no setting 'slotz'"),
        ("slots = -3", "slots must be a whole number"),
        ('prior = { type = "Mixtur" }', "unknown type 'Mixtur'"),
        ("training = 3", "training must be a table"),
        ("[training]\nstep = 3", "Training has no setting 'step'"),
    ],
    ids=lambda text: text[:20],
)
def test_a_faulty_toml_file_is_named(tmp_path, text, cause):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(dsi.DSIError, match=rf"a\.toml.*{cause}"):
        choose_recipe("gm", False, str(tmp_path / "a.toml"), None)


@pytest.mark.parametrize(
    ("settings", "blow", "status"),
    [(SMALL, KeyboardInterrupt, 130), (SMALL, SystemExit(137), 137), (STEPS, KeyboardInterrupt, 130)],
    ids=["base", "base, killed", "default"],
)
def test_a_stopped_fit_carries_on_to_the_same_run(cli, small, monkeypatch, settings, blow, status):
    Path("small.toml").write_text(settings)
    cli(f"{small} --out unbroken")
    earlier, save, saved, fatal = manifest("run"), Progress.save, [], [2]

    def saving(progress, *arguments):
        save(progress, *arguments)
        saved.append(progress.step)
        if progress.step in fatal:
            raise blow

    monkeypatch.setattr(Progress, "save", saving)
    cli(f"{small} --out run --overwrite", status)
    assert manifest("run") == earlier
    fatal.clear()
    assert "Carrying on" in cli(f"{small} --out run --overwrite").stderr
    assert saved == [0, 2, 4, 6]
    assert manifest("run") == manifest("unbroken")
    assert not list(Path().rglob(".partial-*"))


def test_a_failure_to_save_costs_no_training(cli, refusal, small, monkeypatch):
    def full(*_):
        raise dsi.DSIError("cannot write a: No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(dsi.Fit, "save", full)
        assert "No space left" in refusal(f"{small} --out a --restarts 2")
    monkeypatch.setattr(Progress, "save", lambda *_: pytest.fail("it trained again"))
    cli(f"{small} --out a --restarts 2")
    assert dsi.load("a").history.steps == [0, 2, 4, 6]


def test_ctrl_c_between_restarts_keeps_the_fit_so_far(files, monkeypatch):
    start_model = procedure.start_model

    def starting(spec, sizes, training, seed, **options):
        if seed == 1:
            raise KeyboardInterrupt
        return start_model(spec, sizes, training, seed, **options)

    monkeypatch.setattr(procedure, "start_model", starting)
    corpus, training = dsi.read(files / "logs.jsonl"), dsi.Training(steps=2)
    fitted = partial(dsi.fit, corpus, dsi.DSIBase(slots=20), training=training, checkpoint=files / "point")
    fit = fitted(restarts=3)
    assert (fit.seed, fit.history.steps, fit.history.interrupted) == (0, [0, 2], True)
    assert [file.name for file in files.glob("point*")] == ["point.0"]
    monkeypatch.undo()
    assert not fitted(restarts=2).history.interrupted
    assert not list(files.glob("point*"))


@pytest.mark.parametrize("model", ["state", "hmm"])
def test_logs_with_no_agent_give_slots(cli, model):
    dsi.write([dsi.Dialogue(d.id, tuple(d.user_turns)) for d in dsi.sample(40)], "alone.jsonl")
    assert "give about 100 for each" in cli(f"fit alone.jsonl --out a --model {model} --steps 4").stderr
    assert "friday" in cli("slots a").stdout


def test_prediction_opens_no_connection(cli, files, monkeypatch):
    tried = []

    def refuse(*arguments, **_):
        tried.append(arguments)
        raise OSError("no network")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    load_encoder.cache_clear()
    cli("predict run new.jsonl --out a.jsonl --no-cache")
    assert not tried


def save_encoder(folder, seed):
    from transformers import AutoTokenizer, BertConfig, BertModel

    from dsi_pyro.features.settings import ENGLISH_ENCODER

    tokenizer = AutoTokenizer.from_pretrained(ENGLISH_ENCODER, local_files_only=True)
    config = BertConfig(hidden_size=16, num_hidden_layers=1, num_attention_heads=1, intermediate_size=16)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        BertModel(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def test_an_encoder_folder_is_found_from_anywhere_may_move_and_may_not_change(cli, refusal, files):
    save_encoder("encoder", seed=0)
    features = dsi.featurize(dsi.read("logs.jsonl"), encoder="encoder", dimensions=16)
    fit = dsi.fit(features, dsi.DSIBase(slots=20), training=dsi.Training(steps=2))
    fit.save("a")
    dsi.write_states(fit.predict(dsi.read("new.jsonl")), "run/expected.jsonl")
    os.chdir("run")
    predict = "predict ../a ../new.jsonl --out found.jsonl --overwrite"
    cli(predict)
    assert Path("found.jsonl").read_text() == Path("expected.jsonl").read_text()
    shutil.move("../encoder", "moved")
    assert "--encoder" in refusal(predict)
    cli(f"{predict} --encoder moved")
    assert Path("found.jsonl").read_text() == Path("expected.jsonl").read_text()
    save_encoder("../encoder", seed=1)
    load_encoder.cache_clear()
    assert "other weights" in refusal(predict)
