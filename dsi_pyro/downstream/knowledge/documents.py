"""An FAQ: its documents, how it is read, and the topic words that index it."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike
from dsi_pyro.corpus.options import fold
from dsi_pyro.corpus.report import listing
from dsi_pyro.downstream.knowledge.sheets import read_sheets
from dsi_pyro.downstream.knowledge.words import has_digit, key_of, words_of
from dsi_pyro.states.sheet import heading

TOPIC_WORDS = 3
_COLUMNS = {
    "id": ("id", "faq_id", "doc_id"),
    "question": ("question", "questions", "q", "title"),
    "answer": ("answer", "answers", "a", "body"),
    "domain": ("domain",),
    "entity": ("entity",),
}
_NO_ENTITY = ("", "all", "any", "general", "na", "none")


class Document(NamedTuple):
    """One question of an FAQ, with its answer.

    Attributes
    ----------
    id : str
    question, answer : str
    domain : str
        Such as ``hotel``. It may be empty.
    entity : str
        The name of the one thing that it is about. Empty if it holds for the whole domain.
    """

    id: str
    question: str
    answer: str
    domain: str = ""
    entity: str = ""


def read_documents(path: PathLike, encoding: str = "utf-8") -> list[Document]:
    """Read an FAQ from CSV, xlsx, JSON or JSON Lines.

    It has the columns ``question`` and ``answer``, and any of ``id``, ``domain`` and ``entity``. Without ids,
    the documents are numbered from 1.

    Raises
    ------
    DSIError
        If a column, a question or an answer is missing, two documents share an id, or a question has two
        answers and there is no column ``entity`` to tell them apart.
    """
    documents: dict[str, Document] = {}
    answers: dict[tuple[str, str], str] = {}
    for sheet in read_sheets(path, _is_header, encoding):
        names = list(dict.fromkeys(name for row in sheet.rows for name in row.cells))
        columns = _columns(names)
        if sheet.rows and not _is_header(names):
            raise DSIError(
                f"{sheet.place} needs the columns 'question' and 'answer', and has {listing(names)}"
            )
        for place, cells in sheet.rows:
            own = {field: cells.get(column, "") for field, column in columns.items()}
            if not (own["question"] or own["answer"]):
                continue
            own.setdefault("id", str(len(documents) + 1))
            if lacking := [field for field in ("question", "answer", "id") if not own[field]]:
                raise DSIError(f"{place} has no {lacking[0]}: fill it in, or delete the row")
            if own["id"] in documents:
                raise DSIError(f"{place} has the id {own['id']!r:.60}, as an earlier document does")
            entity = own.get("entity", "")
            own |= {
                "domain": fold(own.get("domain", "")).rstrip("."),
                "entity": "" if key_of(entity) in _NO_ENTITY else entity,
            }
            earlier = answers.setdefault((own["domain"], fold(own["question"])), own["answer"])
            if earlier != own["answer"] and "entity" not in columns:
                raise DSIError(
                    f"{place} gives another answer to an earlier question, {own['question']!r:.60}: "
                    "say what each is about in a column called 'entity' or 'domain', or delete one"
                )
            documents[own["id"]] = Document(**own)
    if not documents:
        raise DSIError(f"{path} has no documents: it needs rows under the columns 'question' and 'answer'")
    return list(documents.values())


def topics_of(documents: Sequence[Document], is_content: Callable[[str], bool]) -> list[tuple[str, ...]]:
    """Return each document's topic: up to `TOPIC_WORDS` of its words, the best first.

    A word's weight is its TF-IDF among the documents of the same entity, which are what it must be told from.
    That is multiplied by the root of the word's mean weight in the domain, so that entities which answer the
    same question in different words still get like topics.
    """
    counts = [Counter(_topic_words(document, is_content)) for document in documents]
    groups = [(document.domain, key_of(document.entity)) for document in documents]
    sizes = Counter(groups)
    having = Counter((group, word) for group, own in zip(groups, counts, strict=True) for word in own)
    weights = [
        {word: count * math.log((sizes[group] + 1) / having[group, word]) for word, count in own.items()}
        for group, own in zip(groups, counts, strict=True)
    ]
    best: defaultdict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for (domain, entity), own in zip(groups, weights, strict=True):
        for word, weight in own.items():
            best[domain, word][entity] = max(weight, best[domain, word].get(entity, 0))
    shared = {pair: math.sqrt(sum(by_entity.values())) for pair, by_entity in best.items()}
    return [
        tuple(sorted(own, key=lambda word: (-own[word] * shared[domain, word], word))[:TOPIC_WORDS])
        for (domain, _), own in zip(groups, weights, strict=True)
    ]


def _topic_words(document: Document, is_content: Callable[[str], bool]) -> list[str]:
    name = set(map(key_of, words_of(document.entity)))
    words = words_of(f"{document.question} {document.answer}")
    return [w for w in words if is_content(w) and key_of(w) not in name and "'" not in w and not has_digit(w)]


def _columns(names: Iterable[str]) -> dict[str, str]:
    """Return the column that holds each field of a `Document`, for those that have one."""
    present = {heading(name): name for name in names}
    found = {field: [present[x] for x in known if x in present] for field, known in _COLUMNS.items()}
    return {field: columns[0] for field, columns in found.items() if columns}


def _is_header(row: Sequence[Any]) -> bool:
    return {"question", "answer"} <= _columns(row).keys()
