import json

import pandas as pd
import pytest

from dsi_pyro.corpus import read
from dsi_pyro.corpus.message_table import MessageTable
from dsi_pyro.corpus.readers import records

SAID = ["u: A van on Monday", "s: What size?"]
ASK, REPLY = "A van on Monday", "What size?"
T = 1_710_000_000


def pair(speaker="role", text="content", names=("user", "assistant"), wrap=lambda text: text, **others):
    """Each of `others` has a value for either message."""
    return [
        {speaker: names[i], text: wrap(said)} | {key: values[i] for key, values in others.items()}
        for i, said in enumerate([ASK, REPLY])
    ]


def tree():
    def node(parent, role, kind="text", **content):
        message = {"author": {"role": role}, "content": {"content_type": kind} | content, "recipient": "all"}
        return {"parent": parent, "message": message | {"create_time": None, "metadata": {}}}

    nodes = {
        "root": {"parent": None, "message": None},
        "prompt": node("root", "system", parts=[""]),
        "first": node("prompt", "user", parts=["A vam"]),
        "edited": node(
            "prompt", "user", "multimodal_text", parts=[{"content_type": "image_asset_pointer"}, ASK]
        ),
        "thought": node("edited", "assistant", "thoughts", thoughts=[{"content": "No size yet"}]),
        "reply": node("thought", "assistant", parts=[REPLY]),
    }
    return [{"conversation_id": "a", "mapping": nodes, "current_node": "reply"}]


LAYOUTS = {
    "any key": {"id": "a", "Verlauf": pair()},
    "deep": {"result": {"tickets": [{"ticket_id": "a", "chat": {"entries": pair()}}]}},
    "by id": {"export": {"a": {"lines": pair()}}},
    "messages by id": {"id": "a", "messages": dict(zip(["-x", "-y"], pair(), strict=True))},
    "rows in a wrapper": {"id": "export", "items": pair(chatId="aa")} | {"id": None},
    "rows with one id": pair(id="aa"),
    "columns": {"id": "a", "dialog": {"role": ["user", "bot"], "text": [ASK, REPLY]}},
    "columns in the record": {"id": "a", "speaker": ["user", "bot"], "text": [ASK, REPLY]},
    "pandas": json.loads(pd.DataFrame(pair(chat="aa")).to_json()),
    "pandas by index": json.loads(pd.DataFrame(pair(chat="aa")).to_json(orient="index")),
    "pairs": {"id": "a", "original": [["customer", ASK], ["agent", REPLY]]},
    "halves": {"id": "a", "input": pair()[:1], "output": pair()[1:]},
    "other speakers": {"id": "a", "turns": pair("speaker", "text", ("Customer", "Agent"))},
    "other keys": {"id": "a", "turns": pair("speaker", "message", ("USER", "SYSTEM"))},
    "system answers": {"id": "a", "utterances": pair("speaker", "text", ("user", "system"))},
    "wrapped messages": {"id": "a", "log": [{"n": i, "message": m} for i, m in enumerate(pair())]},
    "types": {
        "id": "a",
        "history": [{"type": t, "data": {"content": c}} for t, c in [("human", ASK), ("ai", REPLY)]],
    },
    "newest first": {"id": "a", "data": pair(created_at=(T, T + 5))[::-1]},
    "a tree": tree(),
    "a first message apart": {
        "id": "a",
        "source": {"author": {"type": "user"}, "body": ASK},
        "parts": {
            "parts": [
                {"part_type": "assignment", "author": {"type": "bot"}, "body": "Sam"},
                {"part_type": "comment", "author": {"type": "bot"}, "body": REPLY},
            ]
        },
    },
    "activities": {
        "activities": [
            {"type": "conversationUpdate", "from": {"role": "bot"}, "conversation": {"id": "a"}},
            {"type": "message", "from": {"role": "user"}, "conversation": {"id": "a"}, "text": ASK},
            {"type": "event", "from": {"role": "bot"}, "conversation": {"id": "a"}, "text": "handover"},
            {"type": "message", "from": {"role": "bot"}, "conversation": {"id": "a"}, "text": REPLY},
        ]
    },
    "events": {
        "sender_id": "a",
        "events": [
            {"event": "slot", "name": "day", "value": "Monday"},
            *pair("event", "text", ("user", "bot")),
            {"event": "action", "name": "listen"},
        ],
    },
}


@pytest.mark.parametrize("name", ["chat.json", "chat.jsonl"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_messages_are_found_in_any_layout(save, said, layout, name):
    found = said(save(name, LAYOUTS[layout]))
    assert found == {
        "chat-1"
        if (layout, name) in [("by id", "chat.jsonl"), ("rows with one id", "chat.jsonl")]
        else "a": SAID
    }


def test_lists_under_their_ids_or_splits(save, said, refusal):
    assert said(save("chats.json", {"x": pair(), "y": pair()})) == {"x": SAID, "y": SAID}
    path = save("chats.json", {split: [{"id": split, "chat": pair()}] for split in ("train", "test")})
    assert "--split" in refusal(path)
    assert said(path, split="test") == {"test": SAID}


def test_one_list_may_hold_several_conversations(save, said, refusal):
    rows = pair(conversation_id="xx") + pair(conversation_id="yy")
    assert said(save("all.json", {"id": "export-1", "messages": rows})) == {"x": SAID, "y": SAID}
    sessions = pair(session_id="xx") + pair(session_id="yy")
    assert said(save("all.json", {"id": "a", "messages": sessions})) == {"a": SAID * 2}
    path = save("all.json", pair(order="xx") + pair(order="yy"))
    assert "'order' may tell conversations apart" in refusal(path)
    assert said(path, conversation_column="order") == {"x": SAID, "y": SAID}
    assert said(path, conversation_column="none") == {"all-1": SAID * 2}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"id": 1, "before": pair(), "after": pair()}, "any of 'before', 'after'"),
        ({"messages": [*pair(chat_id="xx"), *pair(id="yz")]}, "only some messages name"),
        ({"messages": pair("wer")}, "--speaker-column"),
        ({"messages": pair(text="was")}, "--text-column"),
        ({"messages": [*pair(), {"role": "user", "query": "A big one"}]}, "--text-column"),
        ({"chat": pair("wer", "was")}, "--speaker-column and --text-column"),
    ],
)
def test_unknown_keys_are_refused(save, refusal, content, cause):
    assert cause in refusal(save("chat.json", content))


CONTENTS = {
    "parts": lambda text: [{"type": "text", "text": text}],
    "values": lambda text: [{"type": "text", "text": {"value": text, "annotations": []}}],
    "one part": lambda text: {"type": "output_text", "text": text},
    "an object": lambda text: {"content_type": "text", "parts": [text]},
    "a body": lambda text: {"body": text},
    "inline": lambda text: [text[:2], {"type": "bold", "text": text[2:]}],
}


@pytest.mark.parametrize("wrap", CONTENTS)
@pytest.mark.parametrize("holder", ["rows", "chat", "frame", "parquet"])
def test_nested_content_gives_its_text(save, said, tmp_path, wrap, holder):
    rows = pair(wrap=CONTENTS[wrap], chat_id="aa")
    if holder == "parquet" and wrap != "inline":  # Arrow has no lists of mixed types.
        pd.DataFrame(rows).to_parquet(given := tmp_path / "rows.parquet")
    elif holder in ("frame", "parquet"):
        given = pd.DataFrame(rows)
    else:
        lines = rows if holder == "rows" else [{"id": "a", "messages": rows}]
        given = save("rows.jsonl", "\n".join(map(json.dumps, lines)))
    assert said(given) == {"a": SAID}


@pytest.mark.parametrize("dump", [json.dumps, repr])
def test_a_cell_may_hold_parts(save, said, dump):
    rows = pair(wrap=lambda text: dump(CONTENTS["parts"](text)), chat_id="aa")
    assert said(save("rows.csv", pd.DataFrame(rows).to_csv(index=False))) == {"a": SAID}


def test_chats_in_a_parquet_file_or_a_frame(tmp_path, said):
    pd.DataFrame({"id": ["a", "b"], "week": [1, 2], "messages": [pair(), pair()]}).to_parquet(
        path := tmp_path / "c.parquet"
    )
    for given in (path, pd.read_parquet(path)):
        assert said(given) == {"a": SAID, "b": SAID}
        assert read(given)[1].metadata == {"week": 2}


TEXT = {"type": "text", "text": REPLY}


@pytest.mark.parametrize(
    ("messages", "kind"),
    [
        (
            [{"role": "assistant", "parts": [{"type": "reasoning", "text": "secret"}, TEXT]}],
            "hidden reasoning",
        ),
        (
            [{"role": "assistant", "content": [{"type": "thinking", "thinking": "secret"}, TEXT]}],
            "hidden reasoning",
        ),
        (
            [{"role": "model", "parts": [{"thought": True, "text": "secret"}, {"text": REPLY}]}],
            "hidden reasoning",
        ),
        ([{"role": "assistant", "content": REPLY, "reasoning_content": "secret"}], "hidden reasoning"),
        ([{"role": "assistant", "content": f"<think>secret</think>\n{REPLY}"}], "hidden reasoning"),
        ([{"role": "assistant", "channel": "analysis", "content": "secret"}, pair()[1]], "hidden reasoning"),
        (
            [{"type": "reasoning", "content": [{"type": "text", "text": "secret"}]}, pair()[1]],
            "hidden reasoning",
        ),
        (
            [{"role": "assistant", "content": None, "tool_calls": [{"name": "secret"}]}, pair()[1]],
            "tool calls",
        ),
        (
            [{"role": "user", "content": [{"type": "tool_result", "content": "secret"}]}, pair()[1]],
            "tool calls",
        ),
        ([{"role": "user", "content": [{"toolResult": {"content": "secret"}}]}, pair()[1]], "tool calls"),
        ([{"type": "function_call", "call_id": "c", "arguments": "a secret"}, pair()[1]], "tool calls"),
        ([{"role": "assistant", "private": True, "content": "secret"}, pair()[1]], "private notes"),
        ([{"role": "user", "subtype": "channel_join", "content": "secret"}, pair()[1]], "events"),
        (
            [{"role": "assistant", "text": f"secret {REPLY}", "content": [{"type": "thinking"}, TEXT]}],
            "hidden reasoning",
        ),
        ([{"role": "developer", "content": "secret"}, pair()[1]], "system prompts"),
    ],
)
def test_what_was_never_said_is_counted_and_not_kept(save, messages, kind):
    corpus = read(save("chat.json", {"messages": [pair()[0], *messages]}))
    assert [turn.text for turn in corpus[0].turns] == [ASK, REPLY]
    assert "secret" not in repr(corpus[0])
    assert +corpus.report.skipped == {kind: 1}


@pytest.mark.parametrize(
    "times",
    [
        (0.9, 0.2),
        ("10:05", "10:01"),
        ("later", "earlier"),
        (T, None),
        ("2024-03-01 10:00", "2024-03-01T10:01+01:00"),
    ],
)
def test_a_chat_keeps_its_order_unless_its_times_are_understood(save, said, times):
    assert said(save("chat.json", {"id": "a", "messages": pair(time=times)})) == {"a": SAID}


@pytest.mark.parametrize("key", ["messages", "turns"])
def test_every_option_works_on_chats_and_on_our_format(save, said, key):
    names = ("user", "system") if key == "turns" else ("user", "assistant")
    messages = pair("speaker", "text", names, at=("2.3.2024", "1.4.2024"), who=("Ann", "Sam"), short="xy")
    path = save("chat.jsonl", {"id": "a", "ref": "r", key: messages})
    assert said(path, conversation_column="ref") == {"r": SAID}
    assert said(path, text_column="short") == {"a": ["u: x", "s: y"]}
    assert said(path, speaker_column="who", agent="Ann") == {"a": [f"s: {ASK}", f"u: {REPLY}"]}
    assert said(path, user=names[1], agent="user") == {"a": [f"s: {ASK}", f"u: {REPLY}"]}
    assert said(path, ignore=names[1]) == {"a": SAID[:1]}
    assert said(path, time_column="at", time_format="%m.%d.%Y") == {"a": SAID[::-1]}


def test_options_meant_for_an_export_leave_our_format_alone(save, said):
    path = save("gold.jsonl", {"id": "a", "turns": pair("speaker", "text", ("user", "system"))})
    options = {"text_column": "Body", "conversation_column": "Nr", "time_column": "At"}
    assert said(path, user="Contact", agent="User", **options) == {"a": SAID}


def test_labels_outlive_other_names_for_the_speakers(save):
    turns = pair("speaker", "text", ("Ann", "Sam"), state=({"day": "monday"}, None))
    (dialogue,) = read(save("gold.jsonl", {"turns": turns}), agent="Sam")
    assert [(t.speaker, t.state) for t in dialogue.turns] == [
        ("user", {"day": ("monday",)}),
        ("system", None),
    ]


def test_a_long_file_of_chats_is_given_up_as_it_is_read(save, said, refusal, monkeypatch):
    monkeypatch.setattr(records, "_HELD_MESSAGES", 4)
    chats = [{"id": str(i), "messages": pair(names=("human", "gpt"), ts=(T, T + 1))[::-1]} for i in range(9)]
    lines = "".join(json.dumps(chat) + "\n" for chat in chats)
    held, take = [], MessageTable.take
    monkeypatch.setattr(MessageTable, "take", lambda self: held.append(len(self.conversations)) or take(self))
    assert list(said(save("chats.jsonl", lines)).items()) == [(str(i), SAID) for i in range(9)]
    assert max(held) == 2
    later = json.dumps({"messages": pair(names=("customer", "gpt"))})
    assert "who 'human' is" in refusal(
        save("chats.jsonl", lines + json.dumps(chats[0] | {"id": "x"}) + "\n" + later)
    )


def test_the_words_of_a_transcribed_call_are_no_messages(tmp_path):
    def words(*messages):
        return [message | {"text": word} for message in messages for word in message["text"].split()]

    said = pair("speaker", "text", ("A", "B"))
    call = {"id": "c", "words": words(*said), "utterances": [each | {"words": words(each)} for each in said]}
    (tmp_path / "call.json").write_text(json.dumps(call))
    (dialogue,) = read(tmp_path / "call.json", agent=["B"])
    assert [(turn.speaker, turn.text) for turn in dialogue.turns] == [("user", ASK), ("system", REPLY)]


@pytest.mark.parametrize("time", ["createdDateTime", "inserted_at", "send_time"])
def test_a_teams_chat_is_read_by_its_display_names_and_times(tmp_path, time):
    said = pair("from", "body", [{"user": {"displayName": name}} for name in ("Kim", "Desk")])
    said = [message | {time: f"2024-03-01T10:0{i}:00Z"} for i, message in enumerate(said)]
    (tmp_path / "chat.json").write_text(json.dumps({"value": said[::-1]}))
    (dialogue,) = read(tmp_path / "chat.json", agent=["Desk"])
    assert [(turn.speaker, turn.text) for turn in dialogue.turns] == [("user", ASK), ("system", REPLY)]
