"""The layouts of public corpora, translated turn by turn into the records of our own format."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.sources import Source, files_in

Record = dict[str, Any]

# MultiWOZ is scored without these domains, which its dev and test goals lack.
_UNSCORED = ("police", "hospital", "bus")
_UNSET = ("", "not mentioned", "none")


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
        case {"turns": [{"frames": _}, *_], "services": list(services)}:
            return "police" in services or "hospital" in services
    return False


def multiwoz_turns(record: Record) -> Iterator[Record]:
    """Translate MultiWOZ 2.0 or 2.1, where a user turn's state is stored with the reply to it."""
    log = record["log"]
    for number, entry in enumerate(log):
        turn = {"speaker": "system" if number % 2 else "user", "text": entry["text"]}
        acts = _multiwoz_acts(entry["dialog_act"]) if isinstance(entry.get("dialog_act"), dict) else None
        if number % 2:
            turn.update(acts=acts, spans=_multiwoz_spans(entry) if "span_info" in entry else None)
        else:
            if number + 1 < len(log) and log[number + 1].get("metadata"):
                turn["state"] = _multiwoz_state(log[number + 1]["metadata"])
            if acts is not None:
                turn["requests"] = [act.replace("-request-", "-") for act in acts if "-request-" in act]
        yield turn


def _multiwoz_acts(acts: Record) -> list[str]:
    return sorted({f"{act}-{slot}".lower() for act, pairs in acts.items() for slot, _ in pairs})


def _multiwoz_spans(entry: Record) -> list[list[Any]]:
    words = [word.span() for word in re.finditer(r"\S+", entry["text"])]
    return sorted(
        [words[first][0], words[last][1], f"{act.partition('-')[0]}-{slot}".lower()]
        for act, slot, _, first, last in entry["span_info"]
        if 0 <= first <= last < len(words)
    )


def _multiwoz_state(metadata: Record) -> Record:
    return {
        f"{domain}-{prefix}{slot.lower()}": _spellings(value.lower())
        for domain, parts in metadata.items()
        if domain not in _UNSCORED
        for part, prefix in (("semi", ""), ("book", "book "))
        for slot, value in parts[part].items()
        if slot not in ("booked", "ticket") and value.strip() not in _UNSET
    }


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
        if "start" in span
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
    for entry in record["turns"]:
        turn = {"speaker": entry["speaker"], "text": entry["utterance"]}
        if entry["speaker"] == "user" and entry.get("state"):
            turn["state"] = {
                f"{domain}-{slot}": _spellings(value)
                for domain, slots in entry["state"].items()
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
