"""`QueryRewriter`: a trained network with its vocabulary and the source of its states, and its run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace

import torch

from dsi_pyro.core.devices import Device
from dsi_pyro.core.files import PathLike
from dsi_pyro.corpus.dialogue import Corpus, Dialogue, Turn
from dsi_pyro.corpus.options import fold
from dsi_pyro.downstream.acts.data import StateSource
from dsi_pyro.downstream.common.copying import END, Vocabulary
from dsi_pyro.downstream.common.storage import restore_network, stored_data, system_run
from dsi_pyro.downstream.rewriter.data import (
    MAX_WORDS,
    REWRITE,
    Batch,
    Query,
    Source,
    learned_labels,
    queries,
    with_values,
)
from dsi_pyro.downstream.rewriter.network import RewriterNetwork
from dsi_pyro.downstream.rewriter.placeholders import is_placeholder, restore
from dsi_pyro.downstream.rewriter.run_format import QUERY_REWRITER
from dsi_pyro.downstream.rewriter.settings import RewriterSettings
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.runs.kinds import load_run
from dsi_pyro.runs.run import Run
from dsi_pyro.runs.store import read_run, write_run

CHUNK_DIALOGUES, CHUNK_TURNS = 256, 128
MAX_ADDED = 20
"""How much longer than its turn a rewrite can be, in words."""


@dataclass(frozen=True, repr=False, eq=False)
class QueryRewriter:
    """What `train_rewriter` returns.

    Attributes
    ----------
    network : RewriterNetwork
    vocabulary : Vocabulary
        The words that it can write without copying them.
    replaceable : frozenset of str, or None
        The words that a rewrite may remove. One that loses any other of the user's is discarded. With None,
        it may remove any.
    states : Fit, "gold" or None
        Where its placeholders' values come from.
    settings : RewriterSettings
    learned : frozenset of str
        The `signatures` of the dialogues that it was trained on.
    """

    network: RewriterNetwork
    vocabulary: Vocabulary
    replaceable: frozenset[str] | None
    states: StateSource
    settings: RewriterSettings
    learned: frozenset[str]

    def rewrite(self, corpus: Corpus, *, cache: bool = True) -> Corpus:
        """Return the dialogues with ``metadata["rewrite"]`` on each user turn. No later turn is used.

        A turn that needs no change has its own text there, and any rewrite that it had is replaced. With
        `cache`, a fit keeps these dialogues' features on disk.
        """
        return Corpus(self._dialogues(corpus, with_values(corpus, self.states, cache)))

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write a run, as `Fit.save` does. It holds a copy of the fit, which no later review can change."""
        fit = self.states if isinstance(self.states, Fit) else None
        data = {
            "vocabulary": self.vocabulary.words,
            "replaceable": None if self.replaceable is None else sorted(self.replaceable),
            "states": "fit" if fit else self.states,
            "settings": asdict(self.settings),
            "learned": sorted(self.learned),
        }
        nested, weights = {"states": fit.to_run()} if fit else {}, self.network.stored_weights()
        write_run(system_run(QUERY_REWRITER, data, nested, model=weights), path, overwrite)

    def __repr__(self) -> str:
        return f"QueryRewriter({len(self.vocabulary.words):,} words; states: {self.states})"

    def _dialogues(self, corpus: Corpus, stated: Corpus) -> Iterator[Dialogue]:
        for start in range(0, len(corpus), CHUNK_DIALOGUES):
            part = slice(start, start + CHUNK_DIALOGUES)
            texts = iter(self._texts([q for d in stated[part] for q in queries(d, self.settings.history)]))
            for dialogue in corpus[part]:
                turns = (_with_rewrite(t, next(texts)) if t.speaker == "user" else t for t in dialogue.turns)
                yield replace(dialogue, turns=tuple(turns))

    @torch.no_grad()
    def _texts(self, asked: Sequence[Query]) -> list[str]:
        texts, labels = [query.turn.text for query in asked], learned_labels(self.vocabulary)
        sources = [Source(query, labels) for query in asked]
        readable = [i for i, source in enumerate(sources) if 0 < len(source.turn) <= MAX_WORDS]
        readable.sort(key=lambda i: len(sources[i].turn))
        device, common = self.network.words.weight.device, set(self.vocabulary.words)
        for start in range(0, len(readable), CHUNK_TURNS):
            chunk = [sources[i] for i in readable[start : start + CHUNK_TURNS]]
            encoded = self.network.encode(Batch(*(x.to(device) for x in Batch.of(chunk, self.vocabulary))))
            written = self.network.decoder.generate(
                *encoded, len(chunk[-1].turn) + MAX_ADDED, self.settings.beams
            )
            for i, source, numbers in zip(readable[start:], chunk, written.tolist(), strict=False):
                keys = self.vocabulary.decode(numbers, self.vocabulary.extension(source.keys))
                keeps = self.replaceable is None or source.removed_in(keys) <= self.replaceable
                if END in numbers and keeps and _is_a_change(keys, source):
                    texts[i] = restore(keys, source.turn, source.history, common)
        return texts


def load_rewriter(
    path: PathLike, *, device: Device = None, classes: Iterable[type] = (), encoder: PathLike | None = None
) -> QueryRewriter:
    """Read what `QueryRewriter.save` wrote. `classes` and `encoder` are for its fit, as in `load`."""
    return from_run(read_run(path, QUERY_REWRITER), device=device, classes=classes, encoder=encoder)


def from_run(
    run: Run, *, device: Device = None, classes: Iterable[type] = (), encoder: PathLike | None = None
) -> QueryRewriter:
    """Build the query rewriter that a run holds. The options are those of `load_rewriter`."""
    data = stored_data(run)
    vocabulary, settings = Vocabulary(data["vocabulary"]), RewriterSettings(**data["settings"])
    network = restore_network(run, lambda: RewriterNetwork(len(vocabulary), settings), device)
    fit = run.nested.get("states")
    states = load_run(fit, classes=classes, encoder=encoder, device=device) if fit else data["states"]
    replaceable = None if data["replaceable"] is None else frozenset(data["replaceable"])
    return QueryRewriter(network, vocabulary, replaceable, states, settings, frozenset(data["learned"]))


def _is_a_change(keys: list[str], source: Source) -> bool:
    """Tell whether these words differ from the turn, and can be spelled: no prefix, no empty placeholder."""
    spelled = {word.key for word in (*source.history, *source.turn) if word.typed}
    unspelled = [key for key in keys if key not in spelled and (is_placeholder(key) or key[1:].endswith(">"))]
    return bool(keys) and not unspelled and keys != [word.key for word in source.turn]


def _with_rewrite(turn: Turn, text: str) -> Turn:
    others = {key: value for key, value in turn.metadata.items() if fold(key) != REWRITE}
    return replace(turn, metadata=others | {REWRITE: text})
