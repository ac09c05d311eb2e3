"""The form that general knowledge of a language takes."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

_LETTER = r"[^\W\u3040-\u9fff]"  # Chinese and Japanese put no space around a number


def pattern(*alternatives: str) -> re.Pattern[str]:
    """Compile alternatives that match whole words, in any letter case and with any run of spaces.

    With none, nothing matches.
    """
    spaced = re.sub(r" (?![?*])", " +", "|".join(alternatives) or "(?!)")
    # In Chinese a match may start at any character, and an unbounded word would take quadratic time.
    bounded = spaced.replace(r"\w+", r"\w{1,30}")
    return re.compile(f"(?<!{_LETTER})(?:{bounded})(?!{_LETTER})", re.IGNORECASE)


def ending(expression: str) -> re.Pattern[str]:
    """Compile an expression that matches the last words of a text, in any letter case."""
    return re.compile(rf"(?<!\w)(?:{expression}) $", re.IGNORECASE)


def word_set(words: str) -> frozenset[str]:
    """Split a list of words at its spaces."""
    return frozenset(words.split())


CLOCK = r"\d{1,2}:\d\d(?::\d\d)?"
NUMERIC_DATE = r"\d{4}[-/]\d\d?[-/]\d\d?|\d\d?/\d\d?/\d{2,4}|\d\d?[-.]\d\d?[-.]\d{4}"
_PART = r"[a-z]{0,12}\d[a-z\d]{0,20}"
CODE = pattern(
    rf"(?:[a-z]{{1,12}}|{_PART})(?:[-/]{_PART})+",
    r"\+?\(?\d{2,}\)?(?: \d{3,})+(?:-\d+)?",
    r"(?-i:[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2})",
    r"\d+(?!st|nd|rd|th)[a-z]{1,2}",
)
"""Order numbers, telephone numbers, postcodes and the like, which a tokenizer would cut up."""
NOTHING = pattern()


@dataclass(frozen=True)
class Knowledge:
    """What holds for a language in any domain. The defaults serve a language that has no file here.

    Attributes
    ----------
    numbers : mapping of str to str
        Number words and their digits.
    text2num_code : str, optional
        The language's code in text2num, which then reads all its other numbers.
    articles, hedges : frozenset of str
        Skipped when looking for the word before a candidate.
    conjunctions : frozenset of str
        They join the items of a list.
    before_verbs : frozenset of str
        Subjects, auxiliaries and the like, which a verb follows far more often than a value does.
    chatter : frozenset of str
        Greetings, thanks and the like, which join spaCy's stop words.
    content : frozenset of str
        Words on spaCy's stop list that can be values, or parts of them.
    name_links : frozenset of str
        Lower-case words that can stand inside a name.
    endings : tuple of (str, str)
        An inflected ending, and the ending of the plain form.
    invariant : frozenset of str
        Words that only look inflected.
    adverb : str
        The ending of a word that is a value by itself, as in "moderately priced".
    plural : str
        The one ending that is also stripped where the plain form is often part of a name.
    variants : tuple of (str, str)
        Two regional spellings of an ending.
    time, date, long_number : re.Pattern
    quantity : re.Pattern
        A number with its measure word, where the language never parts them.
    qualified : re.Pattern
        An adverb with the participle that it qualifies, as in "lightly toasted". The adverb is the value.
    not_a_value : re.Pattern
        Matches up to the end of a word that is no value here, such as "one" used as a pronoun.
    negation : re.Pattern
        Matches at the end of the text before a candidate that is ruled out.
    absence : re.Pattern
        Matches at the end of the text before something that the user does without.
    withdrawal : re.Pattern
        Matches at the end of the text before a value that the user takes back.
    negator : re.Pattern
        Anywhere before an offer or a word of assent, it cancels it.
    indifference : re.Pattern
        "Any will do".
    preference : re.Pattern
        Marks a question to which "no" means that any will do.
    acceptance, refusal, alternative : re.Pattern
        Answers to an offer: yes, no, and "is there another?".
    yes, no : re.Pattern
        The answer to a closed question, at the start of a message.
    reference : re.Pattern
        "The same", before the name of a slot.
    request : re.Pattern
        Asks to be told something.
    hints : mapping of str to re.Pattern
        For a slow expression, by its name: a quick one that is found in any lower-case ASCII match of it.
    """

    numbers: Mapping[str, str] = field(default_factory=dict)
    text2num_code: str | None = None
    articles: frozenset[str] = frozenset()
    hedges: frozenset[str] = frozenset()
    conjunctions: frozenset[str] = frozenset()
    before_verbs: frozenset[str] = frozenset()
    chatter: frozenset[str] = frozenset()
    content: frozenset[str] = frozenset()
    name_links: frozenset[str] = frozenset()
    endings: tuple[tuple[str, str], ...] = ()
    invariant: frozenset[str] = frozenset()
    adverb: str = ""
    plural: str = ""
    variants: tuple[tuple[str, str], ...] = ()
    long_number: re.Pattern[str] = NOTHING
    time: re.Pattern[str] = field(default=pattern(CLOCK))
    date: re.Pattern[str] = field(default=pattern(NUMERIC_DATE))
    quantity: re.Pattern[str] = NOTHING
    qualified: re.Pattern[str] = NOTHING
    not_a_value: re.Pattern[str] = NOTHING
    negation: re.Pattern[str] = NOTHING
    absence: re.Pattern[str] = NOTHING
    withdrawal: re.Pattern[str] = NOTHING
    negator: re.Pattern[str] = NOTHING
    indifference: re.Pattern[str] = NOTHING
    acceptance: re.Pattern[str] = NOTHING
    refusal: re.Pattern[str] = NOTHING
    alternative: re.Pattern[str] = NOTHING
    preference: re.Pattern[str] = NOTHING
    yes: re.Pattern[str] = NOTHING
    no: re.Pattern[str] = NOTHING
    reference: re.Pattern[str] = NOTHING
    request: re.Pattern[str] = NOTHING
    hints: Mapping[str, re.Pattern[str]] = field(default_factory=dict)

    def matches(self, name: str, text: str) -> Iterable[re.Match[str]]:
        """Return the matches of one of these expressions. A text that lacks its hint isn't searched."""
        if (hint := self.hints.get(name)) and text.isascii() and not hint.search(text.lower()):
            return ()
        return getattr(self, name).finditer(text)
