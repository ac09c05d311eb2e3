import os
import shutil
import subprocess
import sys

import pytest
from safetensors.torch import load_file, save_file
from transformers import AutoTokenizer, BertConfig, BertModel

from dsi_pyro import DSIError
from dsi_pyro.core.randomness import seeded
from dsi_pyro.features.settings import ENGLISH_ENCODER
from dsi_pyro.text.pretrained import load_pretrained


@pytest.fixture
def folder(tmp_path):
    """A whole encoder of two layers."""
    config = BertConfig(hidden_size=8, num_hidden_layers=2, num_attention_heads=1, intermediate_size=8)
    with seeded(0):
        BertModel(config).save_pretrained(tmp_path / "encoder")
    tokenizer = AutoTokenizer.from_pretrained(ENGLISH_ENCODER, local_files_only=True)
    tokenizer.save_pretrained(tmp_path / "encoder")
    return tmp_path / "encoder"


def rename_weights(folder, rename):
    """Rewrite the checkpoint, without the weights whose new name is None."""
    stored = load_file(folder / "model.safetensors")
    renamed = {rename(name): x.clone() for name, x in stored.items() if rename(name)}
    save_file(renamed, folder / "model.safetensors", {"format": "pt"})


@pytest.mark.parametrize("kept", [[], ["tokenizer_config.json"]])
def test_a_folder_with_no_vocabulary_is_refused(folder, kept):
    for file in folder.iterdir():
        if file.name not in ["config.json", "model.safetensors", *kept]:
            file.unlink()
    with pytest.raises(DSIError, match=r"tokenizer's files.*are missing"):
        load_pretrained(str(folder), None)


def test_a_hub_cache_with_no_vocabulary_is_refused(folder, tmp_path):
    model, commit = tmp_path / "hub" / "models--someone--tiny", "0" * 40
    shutil.copytree(folder, model / "snapshots" / commit, ignore=shutil.ignore_patterns("tok*", "vocab*"))
    (model / "refs").mkdir()
    (model / "refs" / "main").write_text(commit)
    # The hub's settings are read when it is imported, so this takes a process of its own.
    offline = os.environ | {"HF_HUB_CACHE": str(model.parent), "HF_HUB_OFFLINE": "1"}
    program = "from dsi_pyro.text.pretrained import load_pretrained; load_pretrained('someone/tiny', None)"
    result = subprocess.run([sys.executable, "-c", program], env=offline, capture_output=True, text=True)
    assert "DSIError: cannot load the encoder 'someone/tiny': its tokenizer's files" in result.stderr


@pytest.mark.parametrize(
    "rename",
    [
        lambda name: f"student.{name}",
        lambda name: name.replace("layer.0.output.dense", "layer.0.output.linear"),
        lambda name: None if "position_embeddings" in name else name,
    ],
)
def test_a_checkpoint_that_lacks_weights_is_refused(folder, rename):
    rename_weights(folder, rename)
    with pytest.raises(DSIError, match=r"lacks \d+ of the weights.*such as e"):
        load_pretrained(str(folder), None)


@pytest.mark.parametrize(
    "rename",
    [lambda name: f"bert.{name}", lambda name: None if "pooler" in name or "layer.1" in name else name],
)
def test_a_usual_prefix_or_the_loss_of_unused_weights_changes_nothing(folder, rename):
    whole = load_pretrained(str(folder), None).fingerprint
    rename_weights(folder, rename)
    assert load_pretrained(str(folder), None).fingerprint == whole
