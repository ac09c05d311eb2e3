import pytest

from dsi_pyro.corpus import read

HI = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
SAID = ["u: Hi", "s: Hello"]


def test_prompts_tools_and_images_are_left_out(save, said):
    parts = [{"type": "text", "text": "See"}, {"type": "image_url"}, {"type": "text", "text": "this \ud83d"}]
    messages = [
        {"role": "system", "content": "Be kind"},
        {"role": "user", "content": parts},
        {"role": "assistant", "content": None, "tool_calls": []},
        {"role": "tool", "content": "42"},
        {"role": "assistant", "content": "Nice"},
    ]
    path = save("chat.json", {"id": 5, "messages": messages})
    assert said(path) == {"5": ["u: See\nthis \ufffd", "s: Nice"]}
    assert read(path).report.skipped == {
        "system prompts": 1,
        "message parts that are not text": 1,
        "messages without text": 1,
        "messages by 'tool'": 1,
    }
    assert said(path, agent="system")["5"][0] == "s: Be kind"


@pytest.mark.parametrize(
    ("content", "ids"),
    [
        (HI, ["chat-1"]),
        ([HI, HI], ["chat-1", "chat-2"]),
        ({"a": {"messages": HI}, "b": {"messages": HI}}, ["a", "b"]),
        ({"id": 12.0, "messages": HI}, ["12"]),
        ({"data": [{"log": HI}]}, ["chat-1"]),
        ([{"chat_id": 3} | message for message in HI], ["3"]),
    ],
)
def test_the_ways_that_json_holds_chats(save, said, content, ids):
    assert said(save("chat.json", content)) == dict.fromkeys(ids, SAID)


@pytest.mark.parametrize(
    ("content", "ids"),
    [
        ("Support log\n\nCustomer: Hi\nAgent: Hello\n", ["log"]),
        ("Customer: Hi\nAgent: Hello\n\nUSER : Hi\nBot:Hello", ["log-1", "log-2"]),
        ("Customer: Hi\n\nAgent: Hello\n", ["log"]),
        ("Customer: Hi\n\nAgent: Hello\n\n\nCustomer: Hi\n\nAgent: Hello", ["log-1", "log-2"]),
        ("Customer: Hi\nAgent: Hello\n---\nCustomer: Hi\n\nAgent: Hello", ["log-1", "log-2"]),
        ("Chat ID: a\nCustomer: Hi\nAgent: Hello\nConversation 9\nCustomer: Hi\nAgent: Hello", ["a", "9"]),
        ("[10:00] Customer: Hi\nAgent (10:01): Hello", ["log"]),
        ("1/2/24, 9:58 AM - Customer: Hi\n10:00:07 Agent: Hello", ["log"]),
        ("**Customer:** Hi\n**Agent**:\nHello", ["log"]),
    ],
)
def test_the_ways_that_transcripts_are_typed(save, said, content, ids):
    assert said(save("log.txt", content)) == dict.fromkeys(ids, SAID)


def test_a_message_may_run_over_lines(save, said, refusal):
    message = "Come\n\nat 10:30\nhttps://example.org\n  Gate: B\nHere is what it costs: $5"
    assert said(save("log.txt", f"Customer: {message}\nAgent: OK")) == {"log": [f"u: {message}", "s: OK"]}
    path = save("log.txt", "Customer: Hi\nAgent: Hello\nGate: B")
    assert "who 'Gate' is" in refusal(path)
    assert said(path, user="customer", agent="agent") == {"log": ["u: Hi", "s: Hello\nGate: B"]}


def test_names_and_numbers_are_speakers_too(save, said):
    path = save("log.txt", "Mary Jane Van Dyke: Hi\nSam: Hello\n07700 900123: 2 please")
    assert said(path, agent="Sam") == {"log": [*SAID, "u: 2 please"]}
    assert "Taken as users: 'Mary Jane Van Dyke', '07700 900123'." in read(path, agent="Sam").report.notes


PLAIN = "Customer: Hi\nAgent: Hello\n"


@pytest.mark.parametrize("tail", ["---\nJo Smith", "\n-----\nJo", "# 4471", "Chat ID: 4471", "---"])
@pytest.mark.parametrize(
    ("layout", "ids"),
    [
        ("{0}\n{1}\n{0}", ["log-1", "log-2", "log-3"]),
        ("# Title\n{0}\n{1}\n{0}", ["log-1", "log-2", "log-3"]),
        ("# a\n{0}\n# b\n{1}\n# c\n{0}", ["a", "b", "c"]),
        ("# a\n---\n{0}---\n# b\n---\n{1}---\n# c\n{0}---\n", ["a", "b", "c"]),
    ],
)
def test_a_line_like_a_heading_stays_in_its_message(save, said, layout, ids, tail):
    path = save("log.txt", layout.format(PLAIN, f"Customer: Hi\n{tail}\nAgent: Hello\n"))
    assert said(path) == dict(zip(ids, [SAID, [f"u: Hi\n{tail}", "s: Hello"], SAID], strict=True))


def test_the_last_message_keeps_its_signature(save, said):
    assert said(save("log.txt", f"{PLAIN}---\nSam")) == {"log": ["u: Hi", "s: Hello\n---\nSam"]}


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (f"{PLAIN}---\n{PLAIN}\n{PLAIN}", 3),
        (f"# a\n{PLAIN}# b\n{PLAIN}\n# c\n{PLAIN}", 4),
        ("Customer: Hi\n---\nAgent: Hello", 2),
        ("# Title\nCustomer: Hi\n# 4471\nAgent: Hello", 3),
    ],
)
def test_a_doubtful_heading_is_refused(save, refusal, content, line):
    assert f"line {line}: " in refusal(save("log.txt", content))


@pytest.mark.parametrize("options", [{}, {"user": "Customer", "agent": "Agent"}])
@pytest.mark.parametrize("label", ["Model", "Function", "System", "User", "Agent"])
@pytest.mark.parametrize("indent", ["  ", "\t"])
def test_an_indented_label_is_text(save, said, indent, label, options):
    message = f"Broken\n{indent}{label}: X200"
    path = save("log.txt", f"Customer: {message}\nAgent: OK")
    assert said(path, **options) == {"log": [f"u: {message}", "s: OK"]}


@pytest.mark.parametrize(
    "content",
    [
        "Customer: Hi\n   Agent: Hello",
        "    User: Hi\nAssistant: Hello",
        "# a\n  Customer: Hi\n  Model: Hello",
    ],
)
def test_a_whole_side_may_be_indented(save, said, content):
    assert said(save("log.txt", content)) == {"log": SAID}


def test_model_beside_an_agent_is_not_guessed(save, said, refusal):
    path = save("log.txt", "Customer: Hi\nModel: X200\nFunction: duplex\nAgent: OK")
    assert "line 2: 'Model' may be an agent" in refusal(path)
    expected = ["u: Hi\nModel: X200\nFunction: duplex", "s: OK"]
    assert said(path, user="Customer", agent="Agent") == {"log": expected}


def test_headings_may_differ_in_style_or_head_nothing(save, said):
    path = save("log.txt", f"# a\n{PLAIN}\n# b\n{PLAIN}\n## c\n{PLAIN}\n# d\n")
    assert said(path) == dict.fromkeys("abc", SAID)
