"""Frozen DistilGPT2 as a speaker: it reads the user's turn on one line, and replies on the next."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from transformers import GPT2LMHeadModel

from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.downstream.common.decoding import generate
from dsi_pyro.downstream.common.identifiers import masked_tokens
from dsi_pyro.downstream.common.pieces import masked, to_pieces
from dsi_pyro.downstream.common.replies import Reply, by_dialogue, tokenize
from dsi_pyro.downstream.common.reply_training import Examples
from dsi_pyro.downstream.tone.network import Sites
from dsi_pyro.text.pretrained import load_pretrained

NAME, LAYERS = "distilbert/distilgpt2", 6
MAX_CONTEXT, MAX_REPLY = 40, 48
"""In tokens. A longer turn loses its start, and a longer reply its end."""
CHUNK_TURNS = 64


class LanguageModel:
    """DistilGPT2, whose weights never change.

    Attributes
    ----------
    sites : Sites
    fingerprint : str
        A hash of its vocabulary and weights.
    """

    def __init__(self, device: torch.device) -> None:
        self._tokenizer, body, _, self.fingerprint = load_pretrained(NAME, LAYERS)
        with torch.device("meta"):  # only the shell that can generate is wanted
            self._model = GPT2LMHeadModel(body.config)
        self._model.transformer, self.device = body.to(device), device
        self._model.lm_head.weight = body.wte.weight
        self._model.eval()
        (self._newline,) = self._tokenizer.encode("\n")
        norms = [module for module in body.modules() if isinstance(module, nn.LayerNorm)]
        self.sites = Sites(norms, body.wte, self._newline)

    def examples(self, corpus: Corpus) -> Examples:
        """Return the replies to a corpus's user turns, with shapes for their identifiers."""
        prompts, said = self._prompts(corpus), [text for dialogue in corpus for text in dialogue.replies()]
        replies = self._encode(map(masked, said))
        targets = [[*reply, self._newline][:MAX_REPLY] for reply in replies]
        rows = [torch.tensor(prompt + target) for prompt, target in zip(prompts, targets, strict=True)]
        lengths, counts = (torch.tensor([len(each) for each in x]) for x in (rows, targets))

        def loss(turns: Tensor) -> Tensor:
            # Padding comes last, where causal attention hides it.
            tokens = pad_sequence([rows[t] for t in turns.tolist()], True).to(self.device)
            left = lengths[turns, None] - torch.arange(1, tokens.shape[1])
            scored = ((left > 0) & (left <= counts[turns, None])).to(self.device)
            hidden = self._model.transformer(tokens[:, :-1], use_cache=False).last_hidden_state
            logits = self._model.lm_head(hidden[scored])
            return functional.cross_entropy(logits, tokens[:, 1:][scored], reduction="sum")

        usable = torch.tensor([t for t, reply in enumerate(replies) if reply], dtype=torch.long)
        return Examples(usable, loss, counts, lengths, [self.fingerprint, rows, counts])

    def respond(self, corpus: Corpus, top_p: float) -> list[list[Reply]]:
        """Return, for each dialogue, a reply to each user turn, by nucleus sampling."""
        prompts, replies = self._prompts(corpus), {}
        order = sorted(range(len(prompts)), key=lambda t: len(prompts[t]))
        for start in range(0, len(order), CHUNK_TURNS):
            rows = [torch.tensor(prompts[t]) for t in order[start : start + CHUNK_TURNS]]
            tokens = pad_sequence(rows, True, -1, padding_side="left").to(self.device)
            options = {"attention_mask": (tokens >= 0).long(), "min_new_tokens": 1}
            written = generate(self._model, tokens.clamp(min=0), self._newline, MAX_REPLY, top_p, **options)
            texts = self._tokenizer.batch_decode(written, skip_special_tokens=True)
            for t, text in zip(order[start:], texts, strict=False):
                replies[t] = Reply(tokens=masked_tokens(tokenize(text.strip().partition("\n")[0])))
        return by_dialogue(corpus, (replies[t] for t in range(len(prompts))))

    def _prompts(self, corpus: Corpus) -> list[list[int]]:
        turns = self._encode(turn.text for dialogue in corpus for turn in dialogue.user_turns)
        return [[*turn[-MAX_CONTEXT:], self._newline] for turn in turns]

    def _encode(self, texts: Iterable[str]) -> list[list[int]]:
        """Return each text's tokens, as one line. Half an emoji, which the tokenizer refuses, is a ``?``."""
        lines = [" ".join(text.split()).encode(errors="replace").decode() for text in texts]
        return to_pieces(self._tokenizer, lines)


@lru_cache(maxsize=1)
def load_language_model(device: torch.device) -> LanguageModel:
    """Return the language model, shared by all who ask for it."""
    return LanguageModel(device)
