"""The response generator: from acts and the last exchange to a delexicalised response."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from dsi_pyro.core.devices import Device, choose_device
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.downstream.responses.acts import Acts
from dsi_pyro.downstream.responses.decoder import END, MAX_TOKENS, UNKNOWN, Decoder
from dsi_pyro.downstream.responses.exchanges import ExchangeEncoder, common_terms
from dsi_pyro.downstream.responses.replies import (
    Replies,
    Reply,
    Tokens,
    by_dialogue,
    by_turn,
    gold_replies,
    require_acts,
    require_spans,
    slot_of,
)
from dsi_pyro.downstream.responses.training import Settings, restored, train
from dsi_pyro.downstream.seen import signatures
from dsi_pyro.downstream.storage import RESPONSE_GENERATOR, model_parts, model_run
from dsi_pyro.models import seeded
from dsi_pyro.runs.run import Run
from dsi_pyro.runs.store import read_run, write_run

DEFAULTS = Settings(epochs=10, batch=64, learning_rate=0.006, weight_decay=0.1, width=128, dropout=0.1)
MIN_COUNT = 3
MAX_WORDS = 5_000
CONTEXT_WIDTH, CONTEXT_DROPOUT = 32, 0.4
CHUNK_TURNS = 256
_PADDING = -100


class ResponseNetwork(nn.Module):
    """The decoder, and the summary of the last exchange that is added to each of its inputs."""

    def __init__(self, graph: Acts, terms: Sequence[str], tokens: int, settings: Settings) -> None:
        super().__init__()
        self.exchange = ExchangeEncoder(terms, CONTEXT_WIDTH, CONTEXT_DROPOUT)
        self.context = nn.Linear(CONTEXT_WIDTH, settings.width)
        self.decoder = Decoder(graph.sizes, tokens, settings.width, settings.dropout)


def train_responses(
    corpus: Corpus, *, seed: int = 0, device: Device = None, progress: bool | None = None, **settings: Any
) -> ResponseGenerator:
    """Train a response generator on the replies that have acts and spans. It reads no state.

    Parameters
    ----------
    corpus : Corpus
    seed, device, progress, **settings
        As for `train_acts`.

    Raises
    ------
    DSIError
        If the corpus has no acts or no spans.
    """
    chosen, place, replies = replace(DEFAULTS, **settings), choose_device(device), gold_replies(corpus)
    require_spans(replies, "training")
    labelled = [t for t, reply in enumerate(replies) if reply.acts is not None and reply.tokens]
    acts = [reply.acts or Acts() for reply in replies]
    graph, vocabulary = Acts.union(acts), _vocabulary([replies[t] for t in labelled])
    switches, index = graph.switches(acts), {token: i for i, token in enumerate(vocabulary)}
    targets = [
        torch.tensor([*(index.get(token, UNKNOWN) for token in reply.tokens or ()), END][:MAX_TOKENS])
        for reply in replies
    ]
    lengths = torch.tensor([len(target) for target in targets])
    with seeded(seed):
        network = ResponseNetwork(graph, common_terms(corpus), len(vocabulary), chosen).to(place)
        bags = network.exchange.bags(corpus)

        def loss(turns: Tensor) -> Tensor:
            wanted = pad_sequence([targets[t] for t in turns.tolist()], True, _PADDING).to(place)
            given = functional.pad(wanted[:, :-1].clamp(min=END), (1, 0), value=END)
            context = network.context(network.exchange(bags, turns))
            logits = network.decoder(given, switches[turns].to(place), context).flatten(0, 1)
            # Not the mean over tokens, which would give those of short responses more weight.
            total = functional.cross_entropy(logits, wanted.flatten(), ignore_index=_PADDING, reduction="sum")
            return total / len(turns)

        train(network, loss, torch.tensor(labelled), chosen, lengths=lengths, progress=progress)
    return ResponseGenerator(network, graph, vocabulary, chosen, signatures(corpus))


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
        A hash of each dialogue that it was trained on.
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
        """Do `respond` for several choices of acts. Where they agree on a turn, it is written once."""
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
                written[pair] = tuple(self.vocabulary[i] for i in response)
        return [
            by_dialogue(corpus, (Reply(pair[1], written.get(pair)) for pair in pairs)) for pairs in chosen
        ]

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write a run, as `Fit.save` does."""
        data = {
            "graph": self.graph,
            "terms": self.network.exchange.terms,
            "vocabulary": self.vocabulary,
            "settings": asdict(self.settings),
            "learned": sorted(self.learned),
        }
        write_run(model_run(RESPONSE_GENERATOR, data, self.network.state_dict()), path, overwrite)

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
    data, tensors = model_parts(run)
    graph, settings = Acts(*map(tuple, data["graph"])), Settings(**data["settings"])
    words = data["vocabulary"]
    network = restored(lambda: ResponseNetwork(graph, data["terms"], len(words), settings), tensors, device)
    return ResponseGenerator(network, graph, words, settings, frozenset(data["learned"]))


def _vocabulary(replies: Sequence[Reply]) -> list[str]:
    """List every placeholder and the common tokens, after a place for `END` and one for `UNKNOWN`."""
    counts = Counter(token for reply in replies for token in reply.tokens or ())
    common = {token for token, count in counts.most_common(MAX_WORDS) if count >= MIN_COUNT}
    return ["", "", *(token for token in counts if token in common or slot_of(token) is not None)]
