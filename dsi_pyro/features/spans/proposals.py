"""The spans of a message that could be values, with what is known of each before any model sees it.

They only bound where the guide looks. Which of them are values is the model's to infer.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cache
from itertools import groupby
from typing import NamedTuple

from dsi_pyro.core.lattice import LONGEST_SPAN, PART, WHOLE, Form, Meaning, Response, Stance
from dsi_pyro.features.spans.lexicon import LONGEST_STRING, NO, YES, Lexicon
from dsi_pyro.features.spans.words import Word, is_mark
from dsi_pyro.text.clauses import before, clause, follows
from dsi_pyro.text.languages import tidy
from dsi_pyro.text.languages.knowledge import Knowledge

ANY, SAME = "dontcare", "<same>"
FREE_WORDS = 5
"""Any run of this many words is proposed, if it begins and ends with content words."""
NAMING_WORDS = 3
"""The words after "same" that may name its slot."""

_SENTENCE_ENDS = frozenset(".!?;。！？；")
_BREAKS = _SENTENCE_ENDS | frozenset(",，、:：")
_PLAIN_FORMS = (Form.SHORT_NUMBER, Form.AMOUNT, Form.TIME, Form.DATE)
_INNER_MARKS = frozenset(["'s", "'", "&", "-"])

Bounds = tuple[int, int]


class Proposal(NamedTuple):
    """The words ``words[first:last]``. `Spans` describes the other fields."""

    first: int
    last: int
    string: str
    meaning: Meaning
    stance: Stance
    capitals: int
    cohesion: int
    copied: int
    chunk: bool


def joined(words: list[Word]) -> str:
    """Return a message's standard words, each with a space on both sides, to be searched."""
    return f" {' '.join([word.standard for word in words])} "


def repeated(standard: list[str], first: int, last: int, said: str) -> int:
    """Tell whether `said`, from `joined`, has these words: as `PART` of a longer match, or `WHOLE`."""
    if f" {' '.join(standard[first:last])} " not in said:
        return 0
    for start, end, added in ((first - 1, last, first - 1), (first, last + 1, last)):
        inside = 0 <= added < len(standard) and not is_mark(standard[added])
        if inside and f" {' '.join(standard[start:end])} " in said:
            return PART
    return WHOLE


def propose(text: str, words: list[Word], heard: str, lexicon: Lexicon, asked: str | None) -> list[Proposal]:
    """Return a message's spans, ordered by their first words.

    `heard` is what the other speaker said lately, and `asked` is the question that a user answers, both from
    `joined`. A system has no `asked`. Its spans only serve to find offers, so it gets words and runs alone.
    """
    by_user = asked is not None
    standard, known = [word.standard for word in words], lexicon.language.knowledge
    names, phrases = set(_name_runs(words, lexicon)), set(_cohesive(words, standard, lexicon))
    runs = names | phrases | set(_rare_runs(words, lexicon))
    bounds = runs | {(i, i + 1) for i, word in enumerate(words) if word.content}
    if by_user:
        copies = set(_copies(words, standard, heard))
        bounds |= copies | set(_free_spans(words, standard, lexicon))
        runs |= {(i, j) for i, j in copies if any(w.standard not in lexicon.word_index for w in words[i:j])}
    chunks, in_name, in_phrase = _longest_first(runs, words), _covered(names), _covered(phrases)
    if by_user:
        chunks |= set(_possible_wholes(words, lexicon))
    stances = _stances(text, words, known, by_user)
    found = [
        Proposal(
            first,
            last,
            " ".join(standard[first:last]),
            Meaning.ITSELF,
            stances[first],
            WHOLE if (first, last) in names else int(first in in_name or last - 1 in in_name),
            _cohesion(first, last, phrases, in_phrase),
            repeated(standard, first, last, heard),
            (first, last) in chunks,
        )
        for first, last in bounds
        if last - first <= LONGEST_SPAN
    ]
    if asked is not None:
        for first, last, string, meaning in _stand_ins(text, words, asked, known):
            found.append(Proposal(first, last, string, meaning, Stance.STATES, 0, 0, 0, True))
    return sorted(found)


def response(text: str, known: Knowledge) -> Response:
    """Tell how a user's message takes what was said. A word of assent in a question or a denial is none."""
    text = tidy(text)
    if known.alternative.search(text) or known.refusal.search(text):
        return Response.DISSENT
    for match in known.acceptance.finditer(text):
        asks = text.endswith("?", 0, clause(text, match.start())[1])
        if not (asks or known.negator.search(before(text, match.start()))):
            return Response.ASSENT
    return Response.OTHER


def _cohesion(first: int, last: int, phrases: set[Bounds], in_phrase: dict[int, Bounds]) -> int:
    cuts_one = in_phrase.get(first, (first, 0))[0] < first or in_phrase.get(last - 1, (0, last))[1] > last
    return PART if cuts_one else WHOLE * (last - first == 1 or (first, last) in phrases)


def _covered(runs: set[Bounds]) -> dict[int, Bounds]:
    """Map each word in a run to the longest that has it."""
    return {i: run for run in sorted(runs, key=lambda run: (run[1] - run[0], run)) for i in range(*run)}


def _longest_first(runs: set[Bounds], words: list[Word]) -> set[Bounds]:
    """Choose runs that don't overlap, and then every content word that is left."""
    chosen, free = set(), [True] * len(words)
    for first, last in sorted(runs, key=lambda run: (run[0] - run[1], run)):
        if all(free[first:last]):
            chosen.add((first, last))
            free[first:last] = [False] * (last - first)
    return chosen | {(i, i + 1) for i, word in enumerate(words) if free[i] and word.content}


def _opens(word: Word) -> bool:
    """Tell whether a value could begin or end with a word."""
    return word.content or word.capital


def _free_spans(words: list[Word], standard: list[str], lexicon: Lexicon) -> Iterator[Bounds]:
    """Yield short runs, recurring strings, and what lies between a content word and its sentence's end."""
    edges = [i for i, word in enumerate(words) if word.content or word.capital]
    ends = [i for i, word in enumerate(standard) if word in _SENTENCE_ENDS] + [len(words)]
    for place, first in enumerate(edges):
        sentence_end = ends[bisect_left(ends, first)]
        for last in edges[place + 1 : place + FREE_WORDS]:
            if last < min(first + FREE_WORDS, sentence_end):
                yield first, last + 1
        if sentence_end > first:
            yield first, edges[bisect_left(edges, sentence_end) - 1] + 1
    for first, word in enumerate(words):
        for last in range(first + 2, min(first + LONGEST_STRING, len(words)) + 1) if _opens(word) else ():
            if _opens(words[last - 1]) and " ".join(standard[first:last]) in lexicon.strings:
                yield first, last
    if edges:
        yield edges[0], edges[-1] + 1


def _cohesive(words: list[Word], standard: list[str], lexicon: Lexicon) -> Iterator[Bounds]:
    """Yield the strings that hold together. Only a name of two words may have a comma between them."""
    for first, word in enumerate(words):
        for last in range(first + 2, min(first + LONGEST_STRING, len(words)) + 1) if _opens(word) else ():
            if standard[last - 2] in _BREAKS and not (
                last == first + 3 and word.capital and words[last - 1].capital
            ):
                break
            if _opens(words[last - 1]) and lexicon.strings.get(" ".join(standard[first:last])):
                yield first, last


def _copies(words: list[Word], standard: list[str], heard: str) -> Iterator[Bounds]:
    """Yield the longest stretches that the other speaker said too."""
    first = 0
    while first < len(words):
        last = first
        if _opens(words[first]):
            while last < len(words) and f" {' '.join(standard[first : last + 1])} " in heard:
                last += 1
            while last > first and not (_opens(words[last - 1]) or standard[last - 1] == ")"):
                last -= 1
        if last > first + 1:
            yield first, last
        first = max(last, first + 1)


def _name_runs(words: list[Word], lexicon: Lexicon) -> Iterator[Bounds]:
    """Yield the runs of capitalised words, which may have links such as "of" inside."""
    known = lexicon.language.knowledge
    links = known.name_links | _INNER_MARKS
    first = last = 0
    for i, word in enumerate(words):
        if word.standard == "'s" and first < last == i:
            last += i + 1 == len(words) or not words[i + 1].content
        elif word.capital and word.standard not in known.chatter:
            if last == first or i > last + 2 or any(w.standard not in links for w in words[last:i]):
                if last > first:
                    yield first, last
                first = i
            last = i + 1
    if last > first:
        yield first, last


def _rare_runs(words: list[Word], lexicon: Lexicon) -> Iterator[Bounds]:
    """Yield the runs of words that the lexicon lacks, and of the short numbers that touch them."""
    first = 0
    for i, word in enumerate([*words, None]):
        if word is None or not (
            word.content and (word.standard not in lexicon.word_index or word.standard.isdigit())
        ):
            if i > first + 1:
                yield first, i
            first = i + 1


def _possible_wholes(words: list[Word], lexicon: Lexicon) -> Iterator[Bounds]:
    """Yield the runs of content words that fill a message, or hold a rare word.

    Fitting starts from these as well as from their parts, since it parts words more easily than it joins.
    """
    first = 0
    for content, group in groupby(words, lambda word: word.content):
        run = list(group)
        rare = any(word.standard not in lexicon.word_index and word.form not in _PLAIN_FORMS for word in run)
        if content and (rare or len(run) >= len(words) - 1):
            yield first, first + len(run)
        first += len(run)


def _stand_ins(
    text: str, words: list[Word], asked: str, known: Knowledge
) -> Iterator[tuple[int, int, str, Meaning]]:
    """Yield the words that stand for a value: a yes or a no, "any will do", and "the same"."""
    text, starts = tidy(text), [word.start for word in words]
    kinds = (
        (known.yes, YES, Meaning.YES_OR_NO),
        # To "any preference?", a no means that any will do.
        (known.no, ANY, Meaning.ANY) if known.preference.search(asked) else (known.no, NO, Meaning.YES_OR_NO),
        (known.indifference, ANY, Meaning.ANY),
        (known.reference, SAME, Meaning.SAME),
    )
    for expression, string, meaning in kinds:
        for match in expression.finditer(text):
            start, end = match.span()
            if meaning == Meaning.ANY:
                start, end = clause(text, start)[0], clause(text, end - 1)[1]
            first, last = bisect_left(starts, start), bisect_left(starts, end)
            if meaning == Meaning.SAME:
                last = min(last + NAMING_WORDS, bisect_left(starts, clause(text, start)[1]))
            if last > first:
                yield first, min(last, first + LONGEST_SPAN), string, meaning


def _stances(text: str, words: list[Word], known: Knowledge, by_user: bool) -> list[Stance]:
    """Return the stance towards a span that begins at each word."""
    text = tidy(text)
    if not by_user:
        denies = bool(known.negator.search(text))
        ruled_out = (denies and follows(known.negator, text, word.start) for word in words)
        return [Stance.RULES_OUT if out else Stance.STATES for out in ruled_out]
    stances = [Stance.STATES] * len(words)
    denies = any(_anywhere(cue).search(text) for cue in (known.negation, known.withdrawal, known.absence))
    asks = known.request.search(text)
    for i, word in enumerate(words) if denies or asks else ():
        lead = before(text, word.start) if denies and _opens(word) else ""
        if lead and known.absence.search(lead):
            stances[i] = Stance.DOES_WITHOUT
        elif lead and (known.negation.search(lead) or known.withdrawal.search(lead)):
            stances[i] = Stance.RULES_OUT
        elif asks and follows(known.request, text, word.start):
            stances[i] = Stance.REQUESTS
    return stances


@cache
def _anywhere(ending: re.Pattern[str]) -> re.Pattern[str]:
    """Let an expression that matches a text's end match anywhere, to pass over the messages without it."""
    return re.compile(ending.pattern.removesuffix(" $"), ending.flags)
