"""Finding which column of a table, or key of a message, holds what."""

import functools
import re
import sys
from collections.abc import Sequence

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.options import ReadOptions
from dsi_pyro.corpus.report import listing

_TURN = "(turn|seq|sequence)(no|num|number|index|idx)?|position|(message|msg)(no|number|index|seq)"
# Patterns for each column's name, without case or punctuation. The first that matches any column decides.
_USUAL = {
    "conversation": (
        "(conversation|conv|convo|dialogue|dialog)(id|no|number|uuid|sid)",
        "(chat|session|thread|ticket|case|call|interaction)(id|no|number|uuid|sid)",
        "conversation|conv|dialogue|dialog|chat|session|thread|ticket|case",
    ),
    "speaker": (
        "role|(speaker|sender|author|participant|actor|user)(role|type)|fromrole",
        "speaker",
        "(sender|author|participant|speaker)(name)?|from|who|actor|party",
    ),
    "text": (
        "text|utterance|(message|msg)(text|body|content)",
        "message|msg|body|content",
        "comment",
        "content(parts|text)|text(value|body)",
    ),
    "time": (
        "timestamp(utc)?|datetime|(created|sent)(at|on|time|date|datetime)?|message(time|date)",
        "time|ts",
        _TURN,
        ".*timestamp.*",
        "date(sent)?",
        "time(sent|utc)",
        "createtime|creationtime|datecreated|absolutetime|(created|sent)(at|on)utc",
        "turnid",
    ),
}
# Names that often mean something else. They count only where no usual name does, with or without a prefix.
_LAST_RESORT = {
    "conversation": ("id",),
    "speaker": ("from(name|type)|from(user)?displayname|direction", "(sender|author|speaker|from)id"),
    "text": ("plainbody", "transcript"),
    "time": ("(posted|received|inserted|occurred)(at|on|datetime)|(send|event)time",),
}
_LAST_RESORT_IN_JSON = {"speaker": ("event", "user(name)?", "type"), "text": ("value|parts",)}
# Of two equally good keys of a chat's message, these win.
_CHAT_KEYS = ("role", "from", "content")
_PREFIX = re.compile(r"^[^/.:>]*[/.:>]|^(?:message|msg|chat|comment)(?:[\s_-]+|(?=(?-i:[A-Z])))", re.I)
# Any other date, such as a "Travel date", need not be the message's.
_OF_A_MESSAGE = "(message|msg|sent)?({})(sent)?(utc)?"
_MESSAGE_ID = "(message|msg|utterance|comment|event)(id|uuid|sid|guid)"
_KIND = "(message|msg|event|part|content|item|entry|activity|sub|data)*(type|kind)|event|channel|recipient"
# What these hold is about another message.
_ELSEWHERE = re.compile("(in_?)?repl|quot|parent|referenc|forward|metadata|parse|latest|last|attach", re.I)
_PRIVATE = "(is)?(private|internal)(note)?|(is)?public|visibility|metadataisvisuallyhiddenfromconversation"
_HIDDEN = "toolcalls?|functioncall|toolinvocations|reasoning(content|details)?|thinking|thoughts?"


class Columns:
    """What each column of a header holds, by position.

    Attributes
    ----------
    conversation, speaker, text, time : list of int
        The best columns for each. More than one are rivals, and `require` refuses them.
    spare_texts : list of int
        Where else a JSON message may have its text.
    date, clock, turn, id : int or None
        The other half of the time, the turn's number, and the message's id.
    kinds, private, hidden : list of int
        The columns that may mark an event or a private note, and those with tool calls or reasoning.
    others : list of (int, str)
        The columns that become metadata, with their names there.
    timing : set of str
        The names of the columns that order messages.
    bare_id, speaks_by_type, counts_turns : bool
        Whether the conversation is a mere "id", the speaker an item's type, and the time a turn's number.
    """

    def __init__(self, header: Sequence[str], options: ReadOptions, in_json: bool = False) -> None:
        self.header, self.options, self.in_json = header, options, in_json
        self.keys = [key_of(name) for name in header]
        self.conversation, self.speaker, self.text, self.time = map(self._best, _USUAL)
        self._join_date_and_clock()
        used = {*self.speaker, *self.text}
        self.turn = next((i for i in self._matching(f"{_TURN}|turnid") if i not in self.time), None)
        ids = self._matching(_MESSAGE_ID) or self._matching("id|uuid|sid", whole=True)
        self.id = next((i for i in ids if in_json or i not in self.conversation), None)
        self.kinds = [i for i in self._matching(_KIND, whole=True) if i not in self.text]
        self.speaks_by_type = options.speaker_column is None and self.key(self.speaker) in ("type", "event")
        self.private = [i for i in self._matching(_PRIVATE, whole=True) if i not in used]
        self.hidden = [i for i, name in enumerate(header) if i not in used and _is_hidden(name)]
        self.spare_texts = []
        if in_json and options.text_column is None:
            self.spare_texts = [i for i in self._matching("content|parts", whole=True) if i not in used]
        used.update(self.hidden, self.spare_texts)
        self.others = [
            (i, sys.intern(name.removeprefix("metadata.")))
            for i, name in enumerate(header)
            if name and i not in used
        ]
        self.bare_id = options.conversation_column is None and self.key(self.conversation) == "id"
        self.timing = {header[i] for i in (*self.time, self.date, self.clock, self.turn) if i is not None}

    def key(self, found: list[int]) -> str:
        """Return the plain name of the first of some columns, or nothing if there is none."""
        return self.keys[found[0]] if found else ""

    def require(self, place: str, *kinds: str) -> None:
        """Refuse a header in which one of these columns is missing or has a rival."""
        for kind in kinds:
            named, found = getattr(self.options, f"{kind}_column"), getattr(self, kind)
            option = f"--{kind}-column"
            if len(found) > 1:
                rivals = listing(self.header[index] for index in found)
                raise DSIError(f"{place}: the {kind} column may be any of {rivals}: choose with {option}")
            if not found and (kind, named) not in [
                ("time", None),
                ("time", "none"),
                ("conversation", "none"),
            ]:
                lacking = f"column {named!r}" if named else f"{kind} column"
                among = listing(self.header, 30)
                raise DSIError(f"{place} has no {lacking} among {among}: name it with {option}")

    def is_header(self) -> bool:
        """Tell whether at least two of the conversation, speaker and text columns are there."""
        return len({tuple(self.conversation), tuple(self.speaker), tuple(self.text)} - {()}) >= 2

    def _best(self, kind: str) -> list[int]:
        free = range(len(self.header))
        if (named := getattr(self.options, f"{kind}_column")) is not None:
            named = str(named)
            for found in (
                [i for i in free if self.header[i] == named],
                [i for i in free if self.keys[i] and self.keys[i] == key_of(named)],
                [i for i in free if key_of(named) in _names(self.header[i])[1:]],
            ):
                if found:
                    return found
            inside = [i for i in free if self.header[i].startswith(f"{named}.")]  # It names an object.
            return self._usual(kind, inside) or inside
        taken = {key_of(str(getattr(self.options, f"{other}_column"))) for other in _USUAL}
        found = self._usual(kind, [i for i in free if self.keys[i] not in taken])
        return [i for i in found if self.in_json and self.header[i] in _CHAT_KEYS] or found

    def _usual(self, kind: str, among: list[int]) -> list[int]:
        last = _LAST_RESORT[kind] + (_LAST_RESORT_IN_JSON.get(kind, ()) if self.in_json else ())
        # Only text is sought under a prefix by a doubtful name: "author.id" is no conversation's.
        rounds = [(_USUAL[kind], True), (_USUAL[kind], False), (last, True), (last, kind != "text")]
        for patterns, whole in rounds:
            for pattern in patterns:
                if found := [i for i in self._matching(pattern, whole) if i in among]:
                    return found
        return []

    def _matching(self, pattern: str, whole: bool = False) -> list[int]:
        matches = re.compile(pattern).fullmatch
        if whole:
            return [i for i, key in enumerate(self.keys) if matches(key)]
        return [i for i, name in enumerate(self.header) if any(map(matches, _names(name)))]

    def _join_date_and_clock(self) -> None:
        if len(self.time) == 2:  # "Sent Date" and "Sent Time" are halves, not rivals.
            clocks = [i for i in self.time if "time" in self.keys[i] and self._partner(i, "time", "date")]
            self.time = clocks or self.time
        key = self.key(self.time)
        dates = self._partner(self.time[0], "time", "date|day") if key else []
        clocks = self._partner(self.time[0], "date|day", "time") if re.search("date(?!time)|day", key) else []
        self.counts_turns = bool(key and set(self.time) & set(self._matching(f"{_TURN}|turnid")))
        self.dates = [] if self.counts_turns else dates
        self.date, self.clock = next(iter(self.dates), None), next(iter(clocks), None)

    def _partner(self, column: int, half: str, other_half: str) -> list[int]:
        """Return the columns that may hold the other half of a date and time, the best first."""
        twins = {re.sub(half, word, self.keys[column]) for word in other_half.split("|")}
        usual = self._matching(_OF_A_MESSAGE.format(other_half), whole=True)
        found = [i for i, key in enumerate(self.keys) if i != column and (key in twins or i in usual)]
        return sorted(found, key=lambda index: self.keys[index] not in twins)


def key_of(name: str) -> str:
    """Return a column's name without case or punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


@functools.lru_cache(maxsize=4096)
def _names(name: str) -> tuple[str, ...]:
    """Return a column's plain name, and what is left of it after each prefix, as in "Msg/Author Role"."""
    names = [key_of(name)]
    while (
        len(names) < 5
        and not _ELSEWHERE.match(name)
        and (shorter := _PREFIX.sub("", name, count=1).strip()) != name
    ):
        names.append(key_of(name := shorter))
    return tuple(names)


def _is_hidden(name: str) -> bool:
    return any(re.fullmatch(_HIDDEN, key_of(part)) for part in name.split("."))
