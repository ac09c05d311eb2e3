import pytest

from dsi_pyro.corpus import read

SAID = ["u: A van\nSize: large", "s: When?"]


@pytest.mark.parametrize(
    "stamp",
    [
        "[13/03/2024, 9:0{}:00\u202fAM] ",
        "3/13/24, 9:0{}\u202fam - ",
        "13/3/24, 9:0{}\xa0a.\xa0m. - ",
        "13.03.24, 09:0{} - ",
        "13.3.2024 klo 9.0{} - ",
        "2024-03-13T09:0{}:00Z ",
        "(09:0{}:00 AM) ",
    ],
)
@pytest.mark.parametrize(
    "unsaid",
    [
        "\u200e{}Kim: \u200eBild weggelassen",
        "\u200e{}Kim: plan.pdf • 2 pages \u200e<attached: 01-plan.pdf>",
        "{}Van Hire: \u200eMessages are encrypted.",
        "{}Kim: <Media omitted>",
        "{}Kim: This message was deleted",
        "{}Kim changed their phone number",
        "{}*** Van Hire joined the chat ***",
    ],
)
def test_a_messengers_own_lines_are_skipped(save, stamp, unsaid):
    lines = [f"{stamp.format(1)}Kim: A van", "Size: large", unsaid.format(stamp.format(2))]
    corpus = read(save("log.txt", "\n".join([*lines, f"{stamp.format(3)}Van Hire: When?"])), agent="Van Hire")
    assert [f"{turn.speaker[0]}: {turn.text}" for turn in corpus[0].turns] == SAID
    assert corpus.report.skipped.total() == 1


def test_a_caption_and_a_timetable_stay(save, said):
    lines = [
        "\u200e[1/3/24, 10:00] User: This one \u200eimage omitted",
        "[1/3/24, 10:01] Bot: Times",
        "10:30 from the pier",
    ]
    assert said(save("log.txt", "\n".join(lines))) == {
        "log": ["u: This one", "s: Times\n10:30 from the pier"]
    }


def test_notices_part_chats_and_join_no_message(save, said):
    chat = "Chat started: today\nVisitor: Hi\nSam joined the chat\nSam: Hello\n*** Sam left ***\nRated 5\n"
    path = save("log.txt", chat * 2)
    assert said(path, agent="Sam") == dict.fromkeys(["log-1", "log-2"], ["u: Hi", "s: Hello"])  # noqa: RUF024
    assert said(path, agent="Sam", conversation_column="none") == {"log": ["u: Hi", "s: Hello"] * 2}


def test_a_transcript_follows_times_that_are_understood(save, said, refusal):
    path = save("log.txt", "[2024-03-01 10:01] Agent: Hello\n[2024-03-01 10:00] User: Hi")
    assert said(path) == {"log": ["u: Hi", "s: Hello"]}
    assert said(path, time_column="none") == {"log": ["s: Hello", "u: Hi"]}
    path = save("log.txt", "[01/02/2024 10:00] Agent: Hello\n[02/01/2024 10:00] User: Hi")
    assert said(path) == {"log": ["s: Hello", "u: Hi"]}
    assert said(path, time_format="%d/%m/%Y %H:%M") == {"log": ["u: Hi", "s: Hello"]}
    assert "line 1: the day may come first" in refusal(path, time_column="time")


@pytest.mark.parametrize(
    ("name", "top", "cues"),
    [
        (
            "call.vtt",
            "WEBVTT\n\nNOTE Agent: no\n\n",
            ["<v Customer>A van &amp; a", "<v Customer>ramp: <i>wide</i></v>", "<v.loud Agent>When?"],
        ),
        ("call.srt", "", ["Customer: A van & a", "ramp: wide", "[music]", "AGENT:\nWhen?"]),
        ("call.txt", "WEBVTT\n\n", ["[Customer] A van\n& a ramp: wide\n- Agent: When?"]),
    ],
)
def test_subtitles(save, said, name, top, cues):
    blocks = [f"{i}\n00:00:0{i},000 --> 00:00:0{i},900 align:start\n{cue}\n" for i, cue in enumerate(cues, 1)]
    assert said(save(name, top + "\n".join(blocks))) == {"call": ["u: A van & a ramp: wide", "s: When?"]}


def test_a_name_in_small_letters_opens_a_cue(save, said):
    cues = "00:01.000 --> 00:02.000\nkim's phone: Hi\n\n00:03.000 --> 00:04.000\nSam: Hello"
    assert said(save("call.vtt", f"WEBVTT\n\n{cues}"), agent="Sam") == {"call": ["u: Hi", "s: Hello"]}


def test_a_blank_line_does_not_part_a_messengers_chat(save, said):
    lines = [
        "1/3/24, 10:00 - Kim: Hi\n",
        "1/3/24,\xa010:01\xa0-\xa0Sam was added",
        "1/3/24, 10:01 - Sam: Hello",
    ]
    path = save("log.txt", "\n".join([*lines, "1/3/24, 10:02 - Kim: Bye"]))
    assert said(path, agent="Sam") == {"log": ["u: Hi", "s: Hello", "u: Bye"]}


def test_subtitles_need_speakers(save, refusal):
    assert "line 4 has no speaker" in refusal(save("call.vtt", "WEBVTT\n\n00:01.000 --> 00:02.000\nhello\n"))


def test_the_time_since_a_chat_began_is_a_stamp(tmp_path):
    lines = "Chat Origin: Web", "( 9s ) Visitor: A van", "Size: large", "( 1m 3s ) Sam: When?"
    (tmp_path / "chat.txt").write_text("\n".join(lines))
    (dialogue,) = read(tmp_path / "chat.txt", agent=["Sam"])
    assert [f"{turn.speaker[0]}: {turn.text}" for turn in dialogue.turns] == SAID
    assert [turn.metadata["time"] for turn in dialogue.turns] == ["00:00:09", "00:01:03"]
