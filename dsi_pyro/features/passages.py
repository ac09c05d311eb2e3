"""A turn's text, taken apart into candidates and words."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from dataclasses import dataclass

from dsi_pyro.features.candidates import Candidate, Kind
from dsi_pyro.features.languages import Token
from dsi_pyro.features.spelling import Spelling

EDGE = "<edge>"


@dataclass(frozen=True, slots=True)
class Passage:
    """What one side said in one exchange.

    Attributes
    ----------
    candidates : list of Candidate
    neighbours : list of (Token or None, Token or None)
        The token before each candidate, skipping articles, and the token after it.
    context : list of (str, str)
        Their standard words.
    words : list of str
        The distinct content words.
    """

    candidates: list[Candidate]
    neighbours: list[tuple[Token | None, Token | None]]
    context: list[tuple[str, str]]
    words: list[str]

    @classmethod
    def of(cls, tokens: list[Token], candidates: list[Candidate], spelling: Spelling) -> Passage:
        """Look up the candidates' neighbours among a text's tokens."""
        language = spelling.language
        tokens = [token for token in tokens if token.lower != "-"]
        before = [token for token in tokens if token.lower not in language.knowledge.articles]
        neighbours = []
        for candidate in candidates:
            left = bisect_right(before, candidate.start, key=lambda token: token.end)
            right = bisect_left(tokens, candidate.end, key=lambda token: token.start)
            neighbours.append(
                (before[left - 1] if left else None, tokens[right] if right < len(tokens) else None)
            )

        def word(token: Token | None) -> str:
            standard = spelling(token.lower) if token else EDGE
            return placeholder(Kind.NUMBER) if standard[0].isdigit() else standard

        content = (word(token) for token in tokens if language.is_content(token.lower))
        words = [standard for standard in dict.fromkeys(content) if standard.isalpha()]
        return cls(candidates, neighbours, [(word(left), word(right)) for left, right in neighbours], words)


def placeholder(kind: Kind) -> str:
    """Return the vocabulary entry that stands for the rare values of a kind."""
    return f"<{kind.name.lower()}>"
