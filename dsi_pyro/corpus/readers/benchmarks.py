"""The layouts of public corpora, translated turn by turn into the records of our own format."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.sources import Source, files_in

Record = dict[str, Any]

# MultiWOZ is scored without these domains, which its dev and test goals lack.
_UNSCORED = ("police", "hospital", "bus")
_UNSET = ("", "not mentioned", "none")
_CONVLAB_KEYS = ("speaker", "utterance", "utt_idx", "state", "dialogue_acts", "db_results")
_NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven twelve"
_NUMBERS = {str(number): word for number, word in enumerate(_NUMBER_WORDS.split())}
_TOKEN = re.compile(r"\d+(?:[:.,]\d+)+|n't|'\w+|\w+?(?=n't)|\w+|\S")


def labelled_key(record: Record) -> str | None:
    """Return the key of a record's turns, if it is in our own format or in a public corpus's."""
    match record:
        case {"turns": [{"speaker": _} as first, *_] as turns}:
            if "text" in first or len(first) == 1:
                ours = has_our_speakers(turns) and not isinstance(first.get("text"), list | dict)
                return "turns" if ours or any(map(_has_labels, turns)) else None
            return (
                "turns" if "utterance" in first and ("frames" in first or has_our_speakers(turns)) else None
            )
        case {"turns": []}:
            return "turns"
        case {"log": [{"metadata": _, "text": _} as first, *_]} if first.keys().isdisjoint(
            ("role", "speaker")
        ):
            return "log"
        case {"dialogue": [{"belief_state": _}, *_]}:
            return "dialogue"
    return None


def has_our_speakers(turns: list[Any]) -> bool:
    """Tell whether every turn is by "user" or "system"."""
    try:
        return all(name.strip().lower() in ("user", "system") for name in {turn["speaker"] for turn in turns})
    except (KeyError, TypeError, AttributeError):
        return False


def _has_labels(turn: Any) -> bool:
    match turn:
        case {"state": dict()} | {"acts": list()} | {"requests": list()} | {"spans": list()}:
            return True
    return False


def translated(
    record: Record, id_: str, split: str | None, skipped: Counter[str]
) -> tuple[str, list[Record]]:
    """Return the id and the turns, in our own format, of a record that has a `labelled_key`."""
    in_split = f"{split}/{id_}" if split else id_
    key = labelled_key(record) if "log" in record or "dialogue" in record else "turns"
    if key == "log":
        return id_.removesuffix(".json"), list(multiwoz_turns(record, skipped))
    if key == "dialogue":
        return in_split, list(woz_turns(record))
    turns = record["turns"]
    if not turns or "text" in turns[0] or "utterance" not in turns[0]:
        return id_, turns
    if "frames" in turns[0]:
        # SGD starts its ids afresh in each split. MultiWOZ's are file names, and unique.
        return id_.removesuffix(".json") if id_.endswith(".json") else in_split, list(sgd_turns(record))
    return id_, list(convlab_turns(record))


def from_the_hub(record: Record) -> Record:
    """Return SGD or MultiWOZ 2.2 as published, if it is in Hugging Face's layout: a list for each key."""
    match record:
        case {"turns": {"speaker": [0 | 1, *_], "utterance": list()} as columns} if (
            "services" in record or "frames" in columns or str(record.get("dialogue_id")).endswith(".json")
        ):
            turns = [
                {
                    "speaker": {0: "USER", 1: "SYSTEM"}[turn["speaker"]],
                    "utterance": turn["utterance"],
                    "frames": list(map(_hub_frame, _by_row(turn.get("frames")))),
                }
                for turn in _by_row(columns)
            ]
            return record | {"turns": turns}
    return record


def _hub_frame(frame: Record) -> Record:
    published = {"service": frame["service"], "slots": _by_row(frame.get("slots"))}
    if state := frame.get("state"):
        pairs = [list(row.values()) for row in _by_row(state.get("slot_values") or state.get("slots_values"))]
        values = dict(sorted(pair, key=lambda item: isinstance(item, list)) for pair in pairs)
        published["state"] = {"slot_values": values, "requested_slots": state.get("requested_slots") or []}
    return published


def _by_row(columns: Any) -> list[Record]:
    if not isinstance(columns, dict):
        return columns or []
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def multiwoz_splits(source: Source) -> dict[str, str] | None:
    """Return the split of each dialogue in the dev and test lists beside a ``data.json``."""
    if source.stem.rpartition("/")[2] != "data":
        return None
    beside = {name.partition(".")[0]: file for name, file in files_in(source.path.parent).items()}
    lists = {"dev": beside.get("valListFile"), "test": beside.get("testListFile")}
    if not all(lists.values()) and "all" not in source.splits.asked:
        raise DSIError(
            f"{source} mixes train, dev and test: put valListFile and testListFile beside it, "
            "or read it whole with --split all"
        )
    return {
        id_.removesuffix(".json"): split
        for split, file in lists.items()
        if file
        for id_ in file.read_text(encoding="utf-8-sig").split()
    }


def is_unscored(record: Record) -> bool:
    """Tell whether a MultiWOZ dialogue is about the police or a hospital."""
    match record:
        case {"log": [{"metadata": _}, *_], "goal": dict(goal)}:
            return bool(goal.get("police") or goal.get("hospital"))
        case {"services": list(domains), "turns": [{"frames": _, "utterance": _}, *_]}:
            return "police" in domains or "hospital" in domains
        case {"domains": list(domains), "turns": [{"utterance": _}, *_]} if _is_multiwoz(record):
            return "police" in domains or "hospital" in domains
    return False


def _is_multiwoz(record: Record) -> bool:
    return str(record.get("dataset") or record.get("dialogue_id")).lower().startswith("multiwoz")


def multiwoz_turns(record: Record, skipped: Counter[str]) -> Iterator[Record]:
    """Translate MultiWOZ 2.0 or 2.1, where a user turn's state is stored with the reply to it."""
    log = record["log"]
    for number, entry in enumerate(log):
        turn = {"speaker": "system" if number % 2 else "user", "text": entry["text"]}
        acts = _multiwoz_acts(entry["dialog_act"]) if isinstance(entry.get("dialog_act"), dict) else None
        if number % 2:
            turn.update(acts=acts, spans=_multiwoz_spans(entry, skipped) if "span_info" in entry else None)
        else:
            if number + 1 < len(log) and log[number + 1].get("metadata"):
                turn["state"] = _multiwoz_state(log[number + 1]["metadata"])
            if acts is not None:
                turn["requests"] = [act.replace("-request-", "-") for act in acts if "-request-" in act]
        yield turn


def _multiwoz_acts(acts: Record) -> list[str]:
    return sorted({f"{act}-{slot}".lower() for act, pairs in acts.items() for slot, _ in pairs})


def _multiwoz_spans(entry: Record, skipped: Counter[str]) -> list[list[Any]]:
    spans = set()
    for act, slot, value, first, last in entry["span_info"]:
        if place := _place_of(str(value), entry["text"], first, last):
            spans.add((*place, f"{act.partition('-')[0]}-{slot}".lower()))
        else:
            skipped["spans whose value is not in the text"] += 1
    return sorted(map(list, spans))


def _place_of(value: str, text: str, first: int, last: int) -> tuple[int, int] | None:
    """Return where a span's value is in the text, in characters.

    The publisher counts tokens in 2.1 and characters in 2.2, and doesn't give its tokens. So the value is
    sought, and the count only chooses among the places that hold it.
    """
    wanted = "".join(value.lower().split())
    # Where punctuation already stands apart, the words are the publisher's tokens.
    words = [word.span() for word in re.finditer(r"\S+", text)] if " ." in text or " ?" in text else []
    if 0 <= first <= last < len(words) and text[words[first][0] : words[last][1]].lower() == value.lower():
        return words[first][0], words[last][1]
    whole_words = not (text[first - 1 : first].isalnum() or text[last : last + 1].isalnum())
    if wanted and whole_words and "".join(text[first:last].lower().split()) == wanted:
        return first, last
    spelled = r"\s*".join(map(re.escape, _TOKEN.findall(value)))
    # "4" is in "4-star" and "4pm", but not in "14", "4:30" or "2.4". "Inn" is in "inns", but not in "inner".
    before = r"(?<!\d)(?<!\d[:.])" if wanted[:1].isdigit() else r"(?<![^\W\d])" * wanted[:1].isalpha()
    after = r"(?![:.]?\d)" if wanted[-1:].isdigit() else r"(?:e?s)?(?![^\W\d])" * wanted[-1:].isalpha()
    in_words = rf"|\b{_NUMBERS[wanted]}\b" if wanted in _NUMBERS else ""
    places = [found.span() for found in re.finditer(before + spelled + after + in_words, text, re.I)]
    distances = {place: abs(len(_TOKEN.findall(text[: place[0]])) - first) for place in places if wanted}
    return min(distances, key=distances.__getitem__, default=None)


def _multiwoz_state(metadata: Record) -> Record:
    state = {}
    for domain, parts in metadata.items():
        for part, prefix in (("semi", ""), ("book", "book ")) if domain not in _UNSCORED else ():
            for slot, value in parts[part].items():
                if value and slot not in ("booked", "ticket"):
                    # 2.2, converted to this layout, has a list of spellings.
                    value = "|".join(value) if isinstance(value, list) else value
                    if value.strip() not in _UNSET:
                        state[f"{domain}-{prefix}{slot.lower()}"] = _spellings(value.lower())
    return state


def _spellings(value: str) -> list[str]:
    return [spelling.strip() for spelling in value.split("|") if spelling.strip()]


def sgd_turns(record: Record) -> Iterator[Record]:
    """Translate SGD or MultiWOZ 2.2, where a turn has a frame for each service that it touches."""
    services: dict[str, Mapping[str, Any]] = {}
    for entry in record["turns"]:
        turn = {"speaker": entry["speaker"], "text": entry["utterance"]}
        frames = [frame for frame in entry["frames"] if frame["service"] not in _UNSCORED]
        if entry["speaker"] != "USER":
            turn.update(_sgd_system_labels(frames))
        elif states := {frame["service"]: frame["state"] for frame in frames if "state" in frame}:
            for service, state in states.items():
                services.pop(service, None)  # Of two services in one domain, the later must come last.
                services[service] = state["slot_values"]
            turn["state"] = {
                _sgd_slot(service, slot): values
                for service, slots in services.items()
                for slot, values in slots.items()
            }
            turn["requests"] = sorted(
                {_sgd_slot(name, slot) for name, state in states.items() for slot in state["requested_slots"]}
            )
        yield turn


def _sgd_system_labels(frames: list[Record]) -> Record:
    acts = {
        f"{_sgd_domain(frame['service'])}-{action['act'].lower()}-{action.get('slot') or 'none'}"
        for frame in frames
        for action in frame.get("actions", ())
    }
    spans = [
        [span["start"], span["exclusive_end"], _sgd_slot(frame["service"], span["slot"])]
        for frame in frames
        for span in frame.get("slots", ())
        if span.get("start", -1) >= 0
    ]
    # MultiWOZ 2.2 keeps its acts in another file, so none here means unlabelled.
    return {"acts": sorted(acts) or None, "spans": sorted(spans)}


def _sgd_domain(service: str) -> str:
    return re.sub(r"_\d+$", "", service).lower()


def _sgd_slot(service: str, slot: str) -> str:
    if slot.startswith(f"{service}-"):  # MultiWOZ 2.2, which is given 2.1's names.
        return slot.replace("-book", "-book ")
    return f"{_sgd_domain(service)}-{slot}"


def woz_turns(record: Record) -> Iterator[Record]:
    """Translate WOZ 2.0, where an entry is a system turn and the user's answer."""
    for entry in record["dialogue"]:
        if entry["system_transcript"]:
            yield {"speaker": "system", "text": entry["system_transcript"]}
        pairs = [(act["act"], *pair) for act in entry["belief_state"] for pair in act["slots"]]
        yield {
            "speaker": "user",
            "text": entry["transcript"],
            "state": {
                slot: "dontcare" if value == "non importa" else value
                for act, slot, value in pairs
                if act == "inform"
            },
            "requests": sorted({value for act, _, value in pairs if act == "request"}),
        }


def convlab_turns(record: Record) -> Iterator[Record]:
    """Translate ConvLab's unified format."""
    unscored = _UNSCORED if _is_multiwoz(record) else ()
    for entry in record["turns"]:
        others = {key: value for key, value in entry.items() if key not in _CONVLAB_KEYS}
        turn = {"speaker": entry["speaker"], "text": entry["utterance"]} | (
            {"metadata": others} if others else {}
        )
        if entry["speaker"] == "user" and entry.get("state"):
            turn["state"] = {
                f"{domain}-{slot}": _spellings(value)
                for domain, slots in entry["state"].items()
                if domain not in unscored
                for slot, value in slots.items()
            }
        if "dialogue_acts" in entry:
            acts = [act for kind in entry["dialogue_acts"].values() for act in kind]
            if entry["speaker"] == "user":
                asked = [act for act in acts if act["intent"] == "request"]
                turn["requests"] = sorted({f"{act['domain']}-{act['slot']}" for act in asked})
            else:
                turn["acts"] = sorted(
                    {f"{act['domain'] or 'general'}-{act['intent']}-{act['slot'] or 'none'}" for act in acts}
                )
                spans = [act for act in acts if "start" in act]
                turn["spans"] = sorted([a["start"], a["end"], f"{a['domain']}-{a['slot']}"] for a in spans)
        yield turn
