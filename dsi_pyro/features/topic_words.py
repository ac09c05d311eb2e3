"""The terms of a message that tell its topic."""

import re
from collections.abc import Sequence
from itertools import pairwise

from dsi_pyro.text.languages import Language

_IDEOGRAPH = re.compile("[\u3400-\u9fff]")
_IDEOGRAPHS = re.compile(f"{_IDEOGRAPH.pattern}+")
_DIGIT = re.compile(r"\d")


def topic_words(words: Sequence[str], language: Language) -> list[str]:
    """Return a message's distinct terms, in order.

    They are its content words, with every digit written 0: that a code was given tells the topic, and which
    code does not. Among ideographs, each pair of neighbours is a term instead.

    Parameters
    ----------
    words : sequence of str
        The message's standard lower-case words and marks, in order.
    language : Language
    """
    terms = []
    words = [part for word in words for part in (word if _IDEOGRAPHS.fullmatch(word) else [word])]
    for word, following in pairwise([*words, ""]):
        pair = word + following
        if not language.is_content(word):
            continue
        if not _IDEOGRAPH.fullmatch(word):
            terms.append(_DIGIT.sub("0", word))
        elif _IDEOGRAPH.fullmatch(following) and language.is_content(following) and language.is_content(pair):
            terms.append(pair)
    return list(dict.fromkeys(terms))
