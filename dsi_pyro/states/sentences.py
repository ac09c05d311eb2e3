"""The sentences of an agent's message that may ask for something."""

from __future__ import annotations

from dsi_pyro.text.clauses import questions, sentence
from dsi_pyro.text.identifiers import Span


def question_spans(text: str) -> list[Span]:
    """Return where each sentence with a question mark starts and ends."""
    edges = questions(text)
    return list(zip(edges[::2], edges[1::2], strict=True))


def asking_spans(text: str) -> list[Span]:
    """Return the `question_spans`, or else the last sentence, which may ask with no question mark."""
    return question_spans(text) or [sentence(text, len(text.rstrip()) - 1)]


def asking_sentences(text: str) -> list[str]:
    """Return the text of the `asking_spans`, with single spaces. None is empty."""
    found = (" ".join(text[start:end].split()) for start, end in asking_spans(text))
    return list(filter(None, found))


def last_question(text: str) -> str:
    """Return the last sentence with a question mark, or else the whole message."""
    return asking_sentences(text)[-1] if question_spans(text) else text.strip()
