"""The spelling in which a span enters a state."""

from collections.abc import Sequence

from dsi_pyro.core.lattice import Meaning, Spans
from dsi_pyro.features.spans.featurizer import SpanFeaturizer
from dsi_pyro.features.spans.words import split_words
from dsi_pyro.text.languages import tidy


def span_values(spans: Spans, texts: Sequence[str], featurizer: SpanFeaturizer) -> list[str]:
    """Spell spans, given each turn's message. A word, a number, a time or a date has its standard spelling.

    Anything else is as it was typed, in lower case.
    """
    values, strings = [], featurizer.vocabulary.values
    single = (spans.length == 1) | (spans.meaning != Meaning.ITSELF)
    for turn, (start, end), string, alone in zip(
        *(column.tolist() for column in (spans.turn, spans.characters, spans.string, single)), strict=True
    ):
        if alone and string:
            values.append(strings[string])
            continue
        typed = texts[turn][start:end]
        words = split_words(typed, featurizer.lexicon.spelling) if alone else []
        is_expression = len(words) == 1 and words[0].form is not None
        values.append(words[0].standard if is_expression else " ".join(tidy(typed).lower().split()))
    return values
