"""`ToneControl`: a trained modulation with the frozen network that it steers, and its run."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from typing import Annotated

import torch
from pydantic import Field
from torch import nn

from dsi_pyro.core.devices import Device, choose_device
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike
from dsi_pyro.core.settings import check, must_be
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.corpus.options import fold
from dsi_pyro.corpus.report import listing
from dsi_pyro.downstream.common.decoding import seeded_sampling
from dsi_pyro.downstream.common.encoders import recorded_encoder
from dsi_pyro.downstream.common.replies import Replies, Reply
from dsi_pyro.downstream.common.storage import restore_network, stored_data, system_run
from dsi_pyro.downstream.responses.model import ResponseGenerator
from dsi_pyro.downstream.tone.data import labels_of, numbered
from dsi_pyro.downstream.tone.language_model import NAME, LanguageModel, load_language_model
from dsi_pyro.downstream.tone.network import Modulation, Sites
from dsi_pyro.downstream.tone.run_format import TONE_CONTROL
from dsi_pyro.downstream.tone.settings import ToneSettings
from dsi_pyro.runs.kinds import load_run
from dsi_pyro.runs.run import Run
from dsi_pyro.runs.store import read_run, write_run

TOP_P = 0.7
SCORED_TURNS = 32

Speaker = LanguageModel | ResponseGenerator
_Mass = Annotated[float, Field(gt=0, le=1), must_be("more than 0 and at most 1")]


@dataclass(frozen=True, repr=False, eq=False)
class ToneControl:
    """What `train_tone` returns.

    Attributes
    ----------
    network : Modulation
    speaker : LanguageModel or ResponseGenerator
        The frozen network that writes the replies.
    label : str
        The key or column that the tones came from.
    tones : list of str
    settings : ToneSettings
    learned : frozenset of str
        The `signatures` of the dialogues that it, or its generator, was trained on.
    """

    network: Modulation
    speaker: Speaker
    label: str
    tones: list[str]
    settings: ToneSettings
    learned: frozenset[str]

    @torch.no_grad()
    def respond(
        self, corpus: Corpus, tone: str, acts: Replies | None = None, *, top_p: float = TOP_P, seed: int = 0
    ) -> list[list[Reply]]:
        """Return, for each dialogue, a reply in this tone to each user turn.

        All controls share one DistilGPT2, and steer it during a call, so use them from one thread at a time.

        Parameters
        ----------
        corpus : Corpus
        tone : str
            One of `tones`, in any letter case.
        acts : optional
            For a response generator, as in `ResponseGenerator.respond`. That takes the likeliest words.
        top_p : float
            DistilGPT2 draws each token from the fewest that together have this much probability.
        seed : int
            For those draws.
        """
        check(_Mass, top_p=top_p)
        if (name := fold(str(tone))) not in self.tones:
            raise DSIError(f"unknown tone {tone!r:.60}: the tones are {listing(self.tones, 50)}")
        with self.network.applied(sites_of(self.speaker), torch.tensor([self.tones.index(name)])):
            if isinstance(self.speaker, ResponseGenerator):
                return self.speaker.respond(corpus, acts)
            if acts is not None:
                raise DSIError("this tone control steers DistilGPT2, which takes no acts")
            with seeded_sampling(self.speaker.device, seed):
                return self.speaker.respond(corpus, top_p)

    @torch.no_grad()
    def perplexity(self, corpus: Corpus) -> float:
        """Return the perplexity, by token, of the corpus's replies that have one of the tones, given that."""
        tones, examples = numbered(labels_of(corpus, self.label), self.tones), self.speaker.examples(corpus)
        if not len(turns := examples.turns[tones[examples.turns] >= 0]):
            raise DSIError(f"no scored reply has one of the tones, which are {listing(self.tones, 50)}")
        total = 0.0
        for part in turns[examples.lengths[turns].argsort()].split(SCORED_TURNS):
            with self.network.applied(sites_of(self.speaker), tones[part]):
                total += float(examples.loss(part))
        return math.exp(total / int(examples.tokens[turns].sum()))

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write a run, as `Fit.save` does. It holds a copy of a response generator, but not of DistilGPT2."""
        speaker = self.speaker
        data = {
            "encoder": {"name": NAME, "fingerprint": speaker.fingerprint}
            if isinstance(speaker, LanguageModel)
            else None,
            "label": self.label,
            "tones": self.tones,
            "settings": asdict(self.settings),
            "learned": sorted(self.learned),
        }
        nested = {"generator": speaker.to_run()} if isinstance(speaker, ResponseGenerator) else {}
        write_run(
            system_run(TONE_CONTROL, data, nested, model=self.network.stored_weights()), path, overwrite
        )

    def __repr__(self) -> str:
        speaker = "DistilGPT2" if isinstance(self.speaker, LanguageModel) else "a response generator"
        return f"ToneControl({self.label}: {', '.join(self.tones)}; over {speaker})"


def sites_of(speaker: Speaker) -> Sites:
    """Return the places in a speaker where a label can enter."""
    if isinstance(speaker, LanguageModel):
        return speaker.sites
    return Sites([module for module in speaker.network.modules() if isinstance(module, nn.LayerNorm)])


def load_tone_control(path: PathLike, *, device: Device = None) -> ToneControl:
    """Read what `ToneControl.save` wrote."""
    return from_run(read_run(path, TONE_CONTROL), device=device)


def from_run(run: Run, *, device: Device = None) -> ToneControl:
    """Build the tone control that a run holds."""
    data, generator = stored_data(run), run.nested.get("generator")
    if generator:
        speaker = load_run(generator, device=device)
    else:
        _, speaker = recorded_encoder(run, None, lambda _: load_language_model(choose_device(device)))
    tones, settings = data["tones"], ToneSettings(**data["settings"])
    network = restore_network(run, lambda: Modulation(len(tones), sites_of(speaker), settings), device)
    return ToneControl(network, speaker, data["label"], tones, settings, frozenset(data["learned"]))
