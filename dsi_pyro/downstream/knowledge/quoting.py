"""The reply to a turn that drew on a document. Generated words may reverse an answer, so it is quoted."""

from __future__ import annotations

from dsi_pyro.downstream.knowledge.documents import Document
from dsi_pyro.downstream.knowledge.words import words_of
from dsi_pyro.text.clauses import clause, in_question, sentence
from dsi_pyro.text.languages import Language


def quoted(document: Document, generated: str, language: Language) -> str:
    """Return a document's own answer, followed by the question that ends a generated reply.

    An answer that opens with a bare yes or no comes after the FAQ's question, since the user may have asked
    that the other way round. A generated question is left out if it could say something of the answer: if it
    is the reply's first sentence, has two clauses, or has a content word of the FAQ's question.
    """

    def content(text: str) -> set[str]:
        words = set(words_of(text)) - language.knowledge.chatter
        return {word for word in words if language.is_content(word) and "'" not in word}

    opening = document.answer[: clause(document.answer, 0)[1]]
    shown = document.answer if content(opening) else f"“{document.question}” {document.answer}"
    subject = content(document.question) - content(f"{document.domain} {document.entity}")
    start, end = sentence(generated, len(generated) - 1)
    question = generated[start:end].strip()
    if not start or not _is_question(question) or _is_question(document.answer):
        return shown
    safe = clause(question, 0)[1] == len(question) and subject.isdisjoint(words_of(question))
    return f"{shown} {question}" if safe else shown


def _is_question(text: str) -> bool:
    return in_question(text, len(text) - 1)
