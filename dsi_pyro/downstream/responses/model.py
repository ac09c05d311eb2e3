"""`ResponseGenerator`: a trained network with its vocabulary, and its run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from dsi_pyro.core.devices import Device
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.downstream.common.act_graph import Acts
from dsi_pyro.downstream.common.identifiers import masked_tokens, with_identifier_spans
from dsi_pyro.downstream.common.replies import (
    Replies,
    Reply,
    Tokens,
    by_dialogue,
    by_turn,
    gold_replies,
    require_acts,
    require_spans,
)
from dsi_pyro.downstream.common.reply_training import Examples, Settings
from dsi_pyro.downstream.common.storage import restore_network, stored_data, system_run
from dsi_pyro.downstream.responses.data import numbered
from dsi_pyro.downstream.responses.network import END, ResponseNetwork
from dsi_pyro.downstream.responses.run_format import RESPONSE_GENERATOR
from dsi_pyro.runs.run import Run
from dsi_pyro.runs.store import read_run, write_run
from dsi_pyro.text.private import without_identifiers

CHUNK_TURNS = 256
_PADDING = -100


@dataclass(frozen=True, repr=False, eq=False)
class ResponseGenerator:
    """What `train_responses` returns.

    Attributes
    ----------
    network : ResponseNetwork
    graph : Acts
        The nodes that have a head.
    vocabulary : list of str
        The tokens that it can write.
    settings : Settings
    learned : frozenset of str
        The `signatures` of the dialogues that it was trained on.
    """

    network: ResponseNetwork
    graph: Acts
    vocabulary: list[str]
    settings: Settings
    learned: frozenset[str]

    def respond(self, corpus: Corpus, acts: Replies | None = None) -> list[list[Reply]]:
        """Return, for each dialogue, a reply to each user turn, with its acts and its response.

        Parameters
        ----------
        corpus : Corpus
        acts : optional
            From `ActPredictor.predict`. By default the corpus's own, and a turn with none gets no response.
        """
        if acts is None:
            require_acts(own := gold_replies(corpus), "given")
            acts = by_dialogue(corpus, own)
        return self.respond_to_each(corpus, [acts])[0]

    @torch.no_grad()
    def respond_to_each(self, corpus: Corpus, choices: Sequence[Replies]) -> list[list[list[Reply]]]:
        """Return the replies for each of several choices of acts. A turn that they share is written once."""
        chosen = [list(enumerate(reply.acts for reply in by_turn(corpus, choice))) for choice in choices]
        wanted = list(dict.fromkeys((t, acts) for pairs in chosen for t, acts in pairs if acts is not None))
        self._require_heads(Acts.union(acts for _, acts in wanted))
        network, bags = self.network, self.network.exchange.bags(corpus)
        written: dict[tuple[int, Acts | None], Tokens] = {}
        for start in range(0, len(wanted), CHUNK_TURNS):
            turns, acts = zip(*(part := wanted[start : start + CHUNK_TURNS]), strict=True)
            context = network.context(network.exchange(bags, torch.tensor(turns)))
            responses = network.decoder.write(self.graph.switches(acts).to(context.device), context)
            for pair, response in zip(part, responses, strict=True):
                written[pair] = masked_tokens(self.vocabulary[i] for i in response)
        return [
            by_dialogue(corpus, (Reply(pair[1], written.get(pair)) for pair in pairs)) for pairs in chosen
        ]

    def examples(self, corpus: Corpus) -> Examples:
        """Return the replies that have acts and spans. An identifier with no span is ``[identifier]``."""
        require_spans(gold_replies(corpus), "labelled")
        replies, network = gold_replies(with_identifier_spans(corpus)), self.network
        labelled = [t for t, reply in enumerate(replies) if reply.acts is not None and reply.tokens]
        self._require_heads(Acts.union(acts := [reply.acts or Acts() for reply in replies]))
        switches, targets = self.graph.switches(acts), numbered(replies, self.vocabulary)
        lengths, bags = torch.tensor([len(target) for target in targets]), network.exchange.bags(corpus)

        def loss(turns: Tensor) -> Tensor:
            context = network.context(network.exchange(bags, turns))
            wanted = pad_sequence([targets[t] for t in turns.tolist()], True, _PADDING).to(context.device)
            given = functional.pad(wanted[:, :-1].clamp(min=END), (1, 0), value=END)
            logits = network.decoder(given, switches[turns].to(context.device), context).flatten(0, 1)
            return functional.cross_entropy(logits, wanted.flatten(), ignore_index=_PADDING, reduction="sum")

        inputs: list[object] = [bags.indices, bags.indptr, switches, targets]
        return Examples(torch.tensor(labelled), loss, lengths, lengths, inputs)

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write a run, as `Fit.save` does."""
        write_run(self.to_run(), path, overwrite)

    def to_run(self) -> Run:
        """Return what `save` writes."""
        data = {
            "graph": self.graph,
            "terms": self.network.exchange.terms,
            "vocabulary": list(map(without_identifiers, self.vocabulary)),  # version 1 learned some
            "settings": asdict(self.settings),
            "learned": sorted(self.learned),
        }
        return system_run(RESPONSE_GENERATOR, data, model=self.network.stored_weights())

    def __repr__(self) -> str:
        domains, acts, slots = self.graph.sizes
        return f"ResponseGenerator(heads for {domains} domains, {acts} acts and {slots} slots)"

    def _require_heads(self, asked: Acts) -> None:
        """Refuse the acts of another kind of corpus. A few unseen nodes are normal, and switch nothing on."""
        unknown = sorted(set(asked.nodes) - set(self.graph.nodes))
        if 2 * len(unknown) > len(asked.nodes):
            raise DSIError(
                f"the response generator has no head for most of these acts, such as {unknown[0][1]!r:.60}: "
                "train it on dialogues that are labelled alike"
            )


def load_response_generator(path: PathLike, *, device: Device = None) -> ResponseGenerator:
    """Read what `ResponseGenerator.save` wrote."""
    return from_run(read_run(path, RESPONSE_GENERATOR), device=device)


def from_run(run: Run, *, device: Device = None) -> ResponseGenerator:
    """Build the response generator that a run holds."""
    data = stored_data(run)
    graph, settings = Acts(*map(tuple, data["graph"])), Settings(**data["settings"])
    words = data["vocabulary"]
    network = restore_network(
        run, lambda: ResponseNetwork(graph, data["terms"], len(words), settings), device
    )
    return ResponseGenerator(network, graph, words, settings, frozenset(data["learned"]))
