"""Which language a corpus's users write in, by py3langid's model of byte n-grams."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Container
from functools import cache
from importlib.util import find_spec

from py3langid.langid import MODEL_FILE, LanguageIdentifier

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.text.languages import Language

SAMPLE_TURNS = 500
MESSAGE_CHARACTERS = 200
"""How much of each message is read, so that a pasted document can't outvote what the user typed."""
LEAST_PROBABILITY = 0.25
"""Below this mean probability, the text is too terse to tell its language."""
FOREIGN_ODDS = 10_000
"""A dialogue is foreign if another language is this much likelier. Terse English stays far below it."""
NATIVE_ODDS = 100
"""It is native if no language is this much likelier. Between the two, it is too terse to count."""
FAMILIAR_SHARE = 0.5
"""A dialogue with this share of known words is in the language of the text that they came from."""
ANY_LANGUAGE = "xx"
"""spaCy's code for its general tokenizer, which has no stop words."""

_NO_LANGUAGE = "zxx"  # py3langid's class for numbers, codes and markup
# py3langid's codes for which spaCy has another code, or only a close relative.
_SPACY_CODES = {"no": "nb", "ku": "kmr", "bs": "hr", "pcm": "en", "hbo": "he"}
_SPACY_CODES |= {"yue": "zh", "wuu": "zh", "ary": "ar", "arz": "ar"}

_log = logging.getLogger("dsi_pyro")


def identify_language(corpus: Corpus) -> str:
    """Return the spaCy code of the language that most of the users write in, and log it.

    Each dialogue of a sample votes with its probabilities. Text that is too terse to tell counts as English,
    and a language that spaCy lacks gives `ANY_LANGUAGE`.
    """
    texts = _user_texts(corpus)
    votes: Counter[str] = Counter()
    for text in texts:
        votes.update(_probabilities(text))
    code = max(votes, key=votes.__getitem__, default="en")
    if votes[code] <= LEAST_PROBABILITY * len(texts):
        _log.warning("The users' text is too terse to tell its language: fitting with --language en.")
        return "en"
    used = _usable(code)
    level = logging.INFO if code == "en" else logging.WARNING  # Python shows only warnings by default
    _log.log(level, "The users' language is %r: fitting with --language %s.", code, used)
    return used


def check_language(corpus: Corpus, language: Language, known_words: Container[str] = ()) -> None:
    """Refuse a corpus that is mostly in another language, and warn of one that is partly so.

    Parameters
    ----------
    corpus : Corpus
    language : Language
    known_words : container of str
        The lower-case words that a run was fitted on. Dialogues made of them pass whatever their language,
        as a run's text may have been mixed, or its language misnamed.
    """
    texts, native, foreign = _user_texts(corpus), 0, Counter[str]()
    for text in texts:
        words = [token.lower for token in language.tokenize(text) if any(map(str.isalpha, token.lower))]
        if sum(word in known_words for word in words) >= FAMILIAR_SHARE * len(words):
            native += 1
            continue
        probabilities = _probabilities(text)
        likeliest = max(probabilities, key=probabilities.__getitem__)
        own = probabilities.get(language.code, 1.0)  # a language that py3langid lacks can't be ruled out
        if probabilities[likeliest] > FOREIGN_ODDS * own:
            foreign[likeliest] += 1
        elif probabilities[likeliest] < NATIVE_ODDS * own:
            native += 1
    if not foreign:
        return
    other = max(foreign, key=foreign.__getitem__)
    if foreign.total() > native:
        raise DSIError(
            f"the users' text is in the language {other!r}, not in the language {language.code!r}: "
            f"it needs a fit with --language {_usable(other)}"
        )
    _log.warning(
        "%d of %d sampled dialogues are in another language than %r, mostly %r: their states will be poor.",
        foreign.total(),
        len(texts),
        language.code,
        other,
    )


def unload_identifier() -> None:
    """Free the 100 MB of the model that identifies languages. It is read again when it is next needed."""
    _identifier.cache_clear()


def _user_texts(corpus: Corpus) -> list[str]:
    """Return the users' side of a sample of the dialogues. Those with no letters are left out."""
    texts = (
        "\n".join(turn.text[:MESSAGE_CHARACTERS] for turn in dialogue.user_turns[:SAMPLE_TURNS])
        for dialogue in corpus.sample(SAMPLE_TURNS)
    )
    return [text for text in texts if any(map(str.isalpha, text))]


def _probabilities(text: str) -> dict[str, float]:
    """Return each language's probability, under spaCy's code for it."""
    found: dict[str, float] = {}
    for label, probability in _identifier().rank(text):
        if label != _NO_LANGUAGE:
            code = _SPACY_CODES.get(label, label)
            found[code] = found.get(code, 0.0) + probability
    return found


def _usable(code: str) -> str:
    return code if find_spec(f"spacy.lang.{code}") else ANY_LANGUAGE


@cache
def _identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
