"""The extractor of Min et al. (2020): adjectives, adverbs, entities and noun phrases."""

from collections.abc import Iterator, Sequence
from functools import cache

import spacy
from spacy.tokens import Doc, Span

from dsi_pyro.core.errors import DSIError
from dsi_pyro.features.candidates import Candidate, Kind
from dsi_pyro.features.phrases import Phrasebook
from dsi_pyro.text.languages import memory_zone

PIPELINE = "en_core_web_sm"
_ENTITY_KINDS = {"TIME": Kind.TIME, "DATE": Kind.DATE, "CARDINAL": Kind.NUMBER, "MONEY": Kind.NUMBER}


@cache
def pipeline() -> spacy.Language:
    """Return the trained pipeline."""
    try:
        return spacy.load(PIPELINE, exclude=["lemmatizer"])
    except OSError as error:
        raise DSIError(
            f"the linguistic extractor needs {PIPELINE}: python -m spacy download {PIPELINE}"
        ) from error


def extract(texts: Sequence[str], phrasebook: Phrasebook) -> list[list[Candidate]]:
    """Return each text's candidates, with stop words trimmed and negated ones dropped. They may overlap."""
    with memory_zone(pipeline()):
        parsed = [
            [(span.start_char, span.end_char, kind) for span, kind in _spans(doc) if not _is_negated(span)]
            for doc in pipeline().pipe(texts)
        ]
    language = phrasebook.spelling.language
    found = []
    for text, spans in zip(texts, parsed, strict=True):
        tokens, candidates = language.tokenize(text), {}
        for start, end, kind in spans:
            inside = [token for token in tokens if start <= token.start < end]
            if content := [i for i, token in enumerate(inside) if language.is_content(token.lower)]:
                kept = inside[content[0] : content[-1] + 1]
                place = kept[0].start, kept[-1].end
                candidates[place] = Candidate(*place, phrasebook.value(kept), kind)
        found.append(sorted(candidates.values()))
    return found


def _is_negated(span: Span) -> bool:
    return any(child.dep_ == "neg" for child in span.root.children)


def _spans(doc: Doc) -> Iterator[tuple[Span, Kind]]:
    yield from ((doc[t.i : t.i + 1], Kind.WORD) for t in doc if t.pos_ in ("ADJ", "ADV"))
    yield from ((chunk, Kind.WORD) for chunk in doc.noun_chunks)
    yield from ((entity, _ENTITY_KINDS.get(entity.label_, Kind.NAME)) for entity in doc.ents)
