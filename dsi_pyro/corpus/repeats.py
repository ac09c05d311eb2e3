"""Telling a row that an export holds twice from a thing that was said twice."""

import re

from dsi_pyro.corpus.messages import Message

_TO_THE_SECOND = re.compile(r"\d:\d\d:\d\d|^\d{9,}([.,]\d+)?$")
_DAY_ALONE = re.compile(r"(\d+[-/. ]+\w+[-/., ]+\d+|[^\W\d]+[ .]+\d+,? \d+|\d{8})([ T]00:00(:00\S*)?)?")


def without_repeats(messages: list[Message], sure_ids: bool) -> list[Message]:
    """Return a conversation without the rows that repeat a message's id, or its time, speaker and text.

    Parameters
    ----------
    messages : list of Message
        In the order of the file.
    sure_ids : bool
        Whether the ids' column says that they are messages'. A bare "id" may be a customer's.
    """
    if any([message.id for message in messages]):
        messages = _by_id(messages, sure_ids)
    if len({message.text for message in messages}) == len(messages):
        return messages
    return _by_time(messages)


def _by_id(messages: list[Message], sure_ids: bool) -> list[Message]:
    first: dict[str, Message] = {}
    kept = []
    for message in messages:
        twin = first.setdefault(message.id, message) if message.id else message
        if twin is message:
            kept.append(message)
        elif twin.speaker != message.speaker or not (sure_ids or twin.text == message.text):
            return messages  # These ids number something else.
    return kept


def _by_time(messages: list[Message]) -> list[Message]:
    keys = [(message.time, message.turn, message.speaker, message.text) for message in messages]
    first: dict[object, Message] = {}
    repeats = []
    for message, key in zip(messages, keys, strict=True):
        twin = first.setdefault(key, message)
        # Within a minute a person may well write the same twice, and then the ids differ.
        distinct = message.id != twin.id and not _TO_THE_SECOND.search(message.time)
        repeats.append(twin is not message and bool(message.time) and not distinct)
    originals = repeats.index(True) if any(repeats) else len(messages)
    copied_whole = originals > 1 and keys == keys[:originals] * (len(keys) // originals)
    # One second for a whole conversation is when it began, not when each message was sent.
    one_time = len({message.time for message in messages}) == 1 and _TO_THE_SECOND.search(messages[0].time)
    kept = []
    for index, message in enumerate(messages):
        if repeats[index] and not copied_whole and message.turn is None:
            before = messages[index - 1]
            # "Yes", a new question and "yes" again can share a minute, and anything can share a day.
            alone = not any(repeats[index + 1 : index + 2]) and not repeats[index - 1]
            answers = alone and before.time == message.time and before.speaker != message.speaker
            if answers or (one_time and keys[index - 1] != keys[index]) or _DAY_ALONE.fullmatch(message.time):
                kept.append(message)
        elif not repeats[index]:
            kept.append(message)
    return kept
