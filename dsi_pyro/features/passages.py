"""A turn's text, taken apart into candidates, their contexts and content words."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter

from dsi_pyro.corpus.dialogue import Dialogue, Exchange
from dsi_pyro.features import linguistic
from dsi_pyro.features.candidates import Candidate, Kind
from dsi_pyro.features.phrases import Phrasebook
from dsi_pyro.text.languages import Token, tidy

NO_WORD, LONG_NAME = "<none>", "<long name>"
QUESTION_WORDS = 6

_START, _END = attrgetter("start"), attrgetter("end")
_PLACEHOLDERS = [f"<{kind.name.lower()}>" for kind in Kind]


@dataclass(frozen=True, slots=True)
class Passage:
    """What one side said in one exchange.

    Attributes
    ----------
    text : str
    candidates : list of Candidate
    modelled : list of Candidate
        Those that the models see: all of a user's, and the entities of a reply.
    bounds : list of list of (int, int)
        For each modelled candidate, the offsets of its span, of the token before it (skipping articles)
        and of the token after it (if that is a content word).
    context : list of tuple of str
        Five words for each. The first two are the standard words of those two tokens. The third is its
        governor: the last content word before it that is no entity, or else the last one in the system's
        question. The fourth is the last such word that follows no article, which is usually a verb. The
        fifth is its `form`.
    words : list of str
        The distinct content words, without names.
    """

    text: str
    candidates: list[Candidate]
    modelled: list[Candidate]
    bounds: list[list[tuple[int, int]]]
    context: list[tuple[str, ...]]
    words: list[str]


def analyse(
    dialogues: Iterable[Dialogue], phrasebook: Phrasebook, extractor: str
) -> tuple[list[Passage], list[Passage]]:
    """Return a passage for each user turn, and one for the system's reply to it."""
    exchanges: list[Exchange] = []
    replies: list[str] = []
    for dialogue in dialogues:
        exchanges += dialogue.exchanges()
        replies += dialogue.replies()
    distinct = {text: analyse_reply(text, phrasebook) for text in set(replies)}
    return analyse_users(exchanges, phrasebook, extractor), [distinct[text] for text in replies]


def analyse_users(exchanges: Sequence[Exchange], phrasebook: Phrasebook, extractor: str) -> list[Passage]:
    """Return a passage for the user's part of each exchange."""
    said = [exchange.user for exchange in exchanges]
    parsed = linguistic.extract(said, phrasebook) if extractor == "linguistic" else [None] * len(said)
    return [
        _passage(exchange.user, exchange.system, candidates, phrasebook)
        for exchange, candidates in zip(exchanges, parsed, strict=True)
    ]


def analyse_reply(text: str, phrasebook: Phrasebook) -> Passage:
    """Return the passage of a system's reply."""
    return _passage(text, "", None, phrasebook, entities_only=True)


def placeholder(kind: Kind) -> str:
    """Return the vocabulary entry that stands for the rare values of a kind."""
    return _PLACEHOLDERS[kind]


def form(candidate: Candidate) -> str:
    """Return the entry for a candidate's kind. A name of several words has its own."""
    return (
        LONG_NAME if candidate.kind == Kind.NAME and " " in candidate.value else placeholder(candidate.kind)
    )


def _end_of_question(system: str) -> str:
    return " ".join(system[: system.rfind("?") + 1].split()[-QUESTION_WORDS:])


def _passage(
    text: str,
    system: str,
    candidates: list[Candidate] | None,
    book: Phrasebook,
    entities_only: bool = False,
) -> Passage:
    spelling, language = book.spelling, book.spelling.language
    tokens = language.tokenize(text)
    candidates = book.extract(text, tokens) if candidates is None else candidates
    modelled = [c for c in candidates if c.is_entity] if entities_only else candidates

    def standard(token: Token | None) -> str:
        word = spelling.of(token) if token else NO_WORD
        return placeholder(Kind.NUMBER) if word[0].isdigit() else word

    def plain_words(among: list[Token]) -> list[Token]:
        content = (token for token in among if language.is_content(token.lower))
        return [t for t in content if (word := spelling.of(t)).isalpha() and word not in spelling.names]

    tokens = [token for token in tokens if token.lower != "-"]
    plain = plain_words(tokens)
    words = list(dict.fromkeys(map(standard, plain)))
    if not modelled:
        return Passage(tidy(text), candidates, [], [], [], words)
    skipped = language.knowledge.articles | language.knowledge.hedges
    before = [token for token in tokens if token.lower not in skipped]
    in_entities = {place for c in modelled if c.is_entity for place in range(c.start, c.end)}
    governors = [token for token in plain if token.start not in in_entities]
    nouns = {b for a, b in pairwise(tokens) if a.lower in language.knowledge.articles}
    verbs = [token for token in governors if token not in nouns]
    ungoverned = _last(verbs, modelled[0]) is None
    asked = plain_words(language.tokenize(_end_of_question(system))) if system and ungoverned else []
    bounds, context = [], []
    for candidate in modelled:
        left, governor, verb = (_last(among, candidate) for among in (before, governors, verbs))
        if verb is None and asked:
            governor, verb = governor or asked[-1], asked[-1]
        after = bisect_left(tokens, candidate.end, key=_START)
        right = tokens[after] if after < len(tokens) and language.is_content(tokens[after].lower) else None
        bounds.append([(part.start, part.end) if part else (0, 0) for part in (candidate, left, right)])
        context.append((*map(standard, (left, right, governor, verb)), form(candidate)))
    return Passage(tidy(text), candidates, modelled, bounds, context, words)


def _last(tokens: list[Token], candidate: Candidate) -> Token | None:
    position = bisect_right(tokens, candidate.start, key=_END)
    return tokens[position - 1] if position else None
