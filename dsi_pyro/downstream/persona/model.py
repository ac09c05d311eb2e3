"""`PersonaGenerator`: a trained BoB, which writes replies and checks logged ones, and its run."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from dsi_pyro.core.devices import Device, choose_device, gpu_failures_named
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike
from dsi_pyro.core.settings import Share, check
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.corpus.seen import find_seen
from dsi_pyro.downstream.acts.data import StateSource
from dsi_pyro.downstream.common.decoding import seeded_sampling
from dsi_pyro.downstream.common.encoders import recorded_encoder
from dsi_pyro.downstream.common.replies import by_dialogue
from dsi_pyro.downstream.common.storage import restore_network, stored_data, system_run
from dsi_pyro.downstream.persona.data import REPLY_PIECES, Encoded, Reader
from dsi_pyro.downstream.persona.facts import Example, as_facts, examples_of, stated_facts
from dsi_pyro.downstream.persona.flags import KindOfFacts, familiar, flags_of
from dsi_pyro.downstream.persona.network import BoB, Stage
from dsi_pyro.downstream.persona.run_format import PERSONA_GENERATOR
from dsi_pyro.downstream.persona.settings import PersonaSettings
from dsi_pyro.downstream.persona.spelling import spelled, words_of
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.runs.kinds import load_run
from dsi_pyro.runs.run import Run
from dsi_pyro.runs.store import read_run, write_run
from dsi_pyro.text.pretrained import load_pretrained

CPU_BATCH, GPU_BATCH = 32, 256

_log = logging.getLogger("dsi_pyro")


@dataclass(frozen=True, repr=False, eq=False)
class PersonaGenerator:
    """What `train_persona` returns.

    Attributes
    ----------
    network : BoB
    reader : Reader
    fingerprint : str
        That of the pretrained model, whose word embeddings a run doesn't hold.
    vocabulary : list of int
        The pieces that it can write without copying.
    states : Fit, "gold" or None
        Where the states come from that it adds to the facts.
    settings : PersonaSettings
    usual_conflicts : tuple of float
        The conflicts of the replies that were held out of training, in rising order.
    kind_of_facts : KindOfFacts or None
        What the personas or policies of training were like, if it had any.
    learned : frozenset of str
        The `signatures` of the dialogues that it was trained on.
    """

    network: BoB
    reader: Reader
    fingerprint: str
    vocabulary: list[int]
    states: StateSource
    settings: PersonaSettings
    usual_conflicts: tuple[float, ...]
    kind_of_facts: KindOfFacts | None
    learned: frozenset[str]

    def respond(
        self, corpus: Corpus, facts: Iterable[str] | None = None, *, cache: bool = True, **options: Any
    ) -> list[list[str]]:
        """Return, for each dialogue, a reply to each user turn.

        Parameters
        ----------
        corpus : Corpus
        facts : iterable of str, optional
            Facts for every dialogue, in place of its ``persona``.
        cache : bool
            Whether a fit that gives the states keeps these dialogues' features on disk.
        **options
            Those of `write`.
        """
        examples = [example for own in examples_of(corpus, facts, self.states, cache) for example in own]
        return by_dialogue(corpus, self.write(examples, **options))

    @torch.no_grad()
    def write(
        self,
        examples: Sequence[Example],
        *,
        stage: Stage = "revision",
        top_p: float | None = None,
        seed: int = 0,
    ) -> list[str]:
        """Write a reply to each example's query, given its facts.

        Parameters
        ----------
        examples : sequence of Example
        stage : {"revision", "draft"}
            The draft is what the first decoder writes alone.
        top_p : float, optional
            Draw each piece from the likeliest ones that have this much probability. By default it is the
            likeliest.
        seed : int
            For those draws.
        """
        check(Stage, stage=stage)
        check(Share | None, top_p=top_p)
        reader, encoded = self.reader, self.reader.encode([e._replace(reply="") for e in examples])
        start, end = reader.tokenizer.cls_token_id, reader.tokenizer.sep_token_id
        written: dict[int, list[int]] = {}
        with seeded_sampling(reader.device, seed), gpu_failures_named():
            for rows, batch in self._batches(encoded):
                pieces = self.network.write(reader.source(batch), stage, start, end, REPLY_PIECES, top_p)
                written.update(zip(rows, pieces, strict=True))
        return [
            spelled(reader.tokenizer, written[row], [*encoded[row].facts, example.query])
            for row, example in enumerate(examples)
        ]

    def check(
        self,
        corpus: Corpus,
        facts: Iterable[str] | None = None,
        *,
        false_alarms: float | None = 0.05,
        cache: bool = True,
    ) -> pd.DataFrame:
        """Score each logged reply that has facts, and flag those that seem to contradict them.

        Parameters
        ----------
        corpus : Corpus
        facts, cache
            As for `respond`.
        false_alarms : float or None
            The share of ordinary replies to flag. With None, replies are only scored.

        Returns
        -------
        DataFrame
            A row for each reply: ``dialogue``, ``turn`` (the user turn that it answers, from 0), ``reply``,
            the columns of `score`, the ``fact`` most like the reply, ``p_value`` and ``flagged``. The p-value
            is the share of held-out training replies with as much conflict, counting this one among them.
            Those two are missing for a dialogue whose facts are of another kind than those of training.

        Raises
        ------
        DSIError
            If flags would mean nothing: all the facts are of another kind, or far too many replies stand out.
        """
        check(Share | None, false_alarms=false_alarms)
        held_out = len(self.usual_conflicts)
        if false_alarms is not None and false_alarms * (held_out + 1) < 1:
            raise DSIError(
                f"a false alarm rate of {false_alarms:g} is too low to tell from the {held_out} replies "
                "that training held out: raise it, or train on more dialogues"
            )
        facts = None if facts is None else as_facts(facts, "facts")
        dialogues = corpus, stated_facts(corpus, facts), examples_of(corpus, facts, self.states, cache)
        found = [
            (dialogue.id, turn, stated, example)
            for dialogue, stated, own in zip(*dialogues, strict=True)
            for turn, example in enumerate(own)
            if example.facts and example.reply.strip()
        ]
        if not found:
            raise DSIError("there is nothing to check: the agent replies to no user turn that has facts")
        ids, turns, stated, examples = zip(*found, strict=True)
        judged = None if false_alarms is None else familiar(self.kind_of_facts, self.reader, stated)
        if seen := find_seen(self.learned, corpus):
            _log.warning(
                "Dialogues that it was trained on: %d. It may miss contradictions that it learned.",
                len(seen),
            )
        table = pd.DataFrame({"dialogue": ids, "turn": turns, "reply": [e.reply for e in examples]})
        table = table.join(self.score(examples)).assign(fact=self.reader.nearest_facts(examples))
        if false_alarms is None or judged is None:
            return table
        return table.join(flags_of(table.conflict, judged, self.usual_conflicts, false_alarms))

    def score(self, examples: Sequence[Example], stage: Stage = "revision") -> pd.DataFrame:
        """Score each example's reply with one of the decoders.

        Returns
        -------
        DataFrame
            ``pieces`` counts the reply's word pieces and its end, and ``log_likelihood`` is their mean log
            probability. ``conflict`` is the most that the facts lower any one piece's log probability.
            ``word`` has that piece, and is empty for the reply's end.
        """
        check(Stage, stage=stage)
        encoded = self.reader.encode(examples, choose_by_reply=True)
        given = self.log_probs(encoded, stage)
        alone = self.log_probs([example._replace(facts={}) for example in encoded], stage)
        rows = []
        for example, with_facts, without in zip(examples, given, alone, strict=True):
            conflict, place = (without - with_facts).max(0)
            words = words_of(self.reader.tokenizer, example.reply)
            word = example.reply[words[place].start : words[place].end] if place < len(words) else ""
            rows.append((len(with_facts), float(with_facts.mean()), float(conflict), word))
        return pd.DataFrame(rows, columns=["pieces", "log_likelihood", "conflict", "word"])

    @torch.no_grad()
    def log_probs(self, encoded: Sequence[Encoded], stage: Stage) -> list[Tensor]:
        """Return the log probabilities of each reply's n pieces and its end, shape (n + 1,).

        A reply that is longer than any in training is read in parts, so that all of it is scored.
        """
        parts = [
            example._replace(reply=[example.reply[0], *example.reply[start : start + REPLY_PIECES]])
            for example in encoded
            for start in range(1, len(example.reply), REPLY_PIECES)
        ]
        scored: dict[int, Tensor] = {}
        with gpu_failures_named():
            for rows, batch in self._batches(parts):
                log_probs = self.network(self.reader.source(batch), self.reader.replies(batch)[0])[
                    stage
                ].cpu()
                scored |= {
                    row: x[: len(parts[row].reply) - 1] for row, x in zip(rows, log_probs, strict=True)
                }
        whole = torch.cat([torch.empty(0), *(scored[row] for row in range(len(parts)))])
        return list(whole.split([len(example.reply) - 1 for example in encoded])) if encoded else []

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write a run, as `Fit.save` does. It holds no facts, and a copy of any fit that gives the states."""
        fit = self.states if isinstance(self.states, Fit) else None
        data = {
            "encoder": {"name": self.reader.encoder, "fingerprint": self.fingerprint},
            "vocabulary": self.vocabulary,
            "states": "fit" if fit else self.states,
            "settings": asdict(self.settings),
            "usual_conflicts": list(self.usual_conflicts),
            "kind_of_facts": self.kind_of_facts and self.kind_of_facts._asdict(),
            "learned": sorted(self.learned),
        }
        nested = {"states": fit.to_run()} if fit else {}
        run = system_run(PERSONA_GENERATOR, data, nested, model=self.network.stored_weights())
        write_run(run, path, overwrite)

    def __repr__(self) -> str:
        return f"PersonaGenerator({len(self.vocabulary):,} pieces; states: {self.states})"

    def _batches(self, encoded: Sequence[Encoded]) -> Iterator[tuple[list[int], list[Encoded]]]:
        """Yield examples of like length together, with their places."""
        order = sorted(range(len(encoded)), key=lambda row: encoded[row].cost)
        size = CPU_BATCH if self.reader.device.type == "cpu" else GPU_BATCH
        for start in range(0, len(order), size):
            yield (rows := order[start : start + size]), [encoded[row] for row in rows]


def load_persona_generator(
    path: PathLike, *, device: Device = None, classes: Iterable[type] = (), encoder: PathLike | None = None
) -> PersonaGenerator:
    """Read what `PersonaGenerator.save` wrote. `classes` and `encoder` are as in `dsi_pyro.load`."""
    return from_run(read_run(path, PERSONA_GENERATOR), device=device, classes=classes, encoder=encoder)


def from_run(
    run: Run, *, device: Device = None, classes: Iterable[type] = (), encoder: PathLike | None = None
) -> PersonaGenerator:
    """Build the generator that a run holds. The options are those of `load_persona_generator`."""
    data = stored_data(run)
    settings = PersonaSettings(**data["settings"])
    name, pretrained = recorded_encoder(run, encoder, lambda name: load_pretrained(name, 2 * settings.layers))
    counts = dict.fromkeys(data["vocabulary"], 1)
    fit = run.nested.get("states")
    return PersonaGenerator(
        restore_network(run, lambda: BoB(pretrained.network, counts, settings.copying), device),
        Reader(pretrained.tokenizer, name, 2 * settings.layers, choose_device(device)),
        pretrained.fingerprint,
        data["vocabulary"],
        load_run(fit, classes=classes, encoder=encoder, device=device) if fit else data["states"],
        settings,
        tuple(data["usual_conflicts"]),
        data["kind_of_facts"] and KindOfFacts(**data["kind_of_facts"]),
        frozenset(data["learned"]),
    )
