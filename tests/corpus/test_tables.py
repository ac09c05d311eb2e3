from datetime import date, time

import openpyxl
import pandas as pd
import pytest

from dsi_pyro.corpus import read

HEADER = "chat_id,speaker,text\n"
CLEAN = HEADER + '007,Customer,"Zoë, here\nagain"\n7,Bot,None\n007,Agent,007\n7,Visitor,NA\n7,client,=1+1\n'
SAID = {"007": ["u: Zoë, here\nagain", "s: 007"], "7": ["s: None", "u: NA", "u: =1+1"]}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";").replace("; here", ", here"),
        'Chats, "March\n\n' + CLEAN,
        CLEAN.replace("\n7,Bot", "\n,,\n\n" + HEADER + "7,Bot"),
        CLEAN.replace(HEADER, "CHAT ID , Speaker,TEXT,,\n"),
        CLEAN.replace(" here", "\xa0here").replace("Agent", " ＡＧＥＮＴ "),
    ],
)
def test_a_table_as_people_save_it(save, said, content):
    assert said(save("logs.CSV", content)) == SAID


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_needs_its_option(save, said, refusal, encoding):
    path = save("logs.csv", CLEAN.encode(encoding))
    assert "--encoding" in refusal(path)
    assert said(path, encoding=encoding) == SAID


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (HEADER + "1,user,Hello, there\n", "row 2 has more cells"),
        (HEADER + '1,user,"Hello\n1,agent,Hi\n', "row 2: its quotes"),
        (HEADER + "1,user,Hello\nthere\n", "row 3 has no speaker"),
        (HEADER + "1,user,Hello\n,agent,Hi\n", "row 3 has no conversation"),
        (HEADER + "1.23457E+15,user,Hello\n", "rounded the id"),
        ("id,speaker,text\n1,user,Hello\n2,agent,Hi\n", "--conversation-column"),
        ("chat,speaker,body,message\n1,user,a,b\n", "'body', 'message': choose with --text-column"),
        ("chat,wer,text\n1,user,a\n", "among 'chat', 'wer', 'text': name it with --speaker-column"),
        (HEADER, "empty"),
    ],
)
def test_a_faulty_table_names_the_cause(save, refusal, content, cause):
    assert cause in refusal(save("logs.csv", content))


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize(
    "rows",
    [
        ["chat|role|text", '1|user|"Big screen please', "1|agent|what size?", '1|user|27"', "1|agent|ok"],
        ["chat|role|text|tag", '1|user|"Big screen|a', '2|user|27"|b'],
        ["chat|role|text", '1|user|"Big screen', '1|Sam|27"'],
        ["text|role|chat", '"Big screen|user|1', '27"|user|1'],
        ["chat|role|text|tag", '1|user|Hi|"big', '1|user|Bye|27"'],
        ["chat| role| text", '1| user| "Big screen', '1| user| 27"'],
    ],
)
def test_a_stray_quote_swallows_no_rows(save, refusal, rows, delimiter):
    assert "row 2: a quote opens" in refusal(save("logs.csv", "\n".join(rows).replace("|", delimiter)))


@pytest.mark.parametrize(
    "line", ["yes, Friday, please", "Thanks, agent, bye", "1,000,000", "1, please, now", "red,green,blue"]
)
def test_lines_with_commas_are_not_rows(save, said, line):
    text = f"{line}\n{line}\n{line}"
    assert said(save("logs.csv", f'{HEADER}1,user,"{text}"\n')) == {"1": [f"u: {text}"]}


def test_options_name_other_columns(save, said, refusal):
    path = save("logs.csv", "Nr;Wer;Was;text\n1;user;Hallo;x\n")
    columns = {"speaker_column": "WER", "text_column": "Was"}
    assert said(path, conversation_column="nr", **columns) == {"1": ["u: Hallo"]}
    assert said(path, conversation_column="none", **columns) == {"logs": ["u: Hallo"]}
    assert "no column 'Zeit'" in refusal(path, conversation_column="nr", time_column="Zeit", **columns)


def timed(*times):
    return pd.DataFrame({"chat": 1, "role": "user", "text": list("abc")[: len(times)], "time": times})


@pytest.mark.parametrize(
    ("times", "order"),
    [
        (["10", "9", "11"], "bac"),
        (["2024-03-01T10:00+02:00", "2024-03-01T09:00Z", "2024-03-01T08:30Z"], "acb"),
        (["13/01/2024 00:01", "12/01/2024 23:59", "01/02/2024 09:00"], "bac"),
        (["1/2/24 1:05 PM", "1/2/24 9:30 AM", "1/2/24 2:00 PM"], "bac"),
        (["2024-03-01 10:01", "2024-03-01 10:00", "2024-03-01 10:00"], "cba"),
        (["10:00", "10:00", "10:01"], "abc"),
        ([None, None, None], "abc"),
    ],
)
def test_messages_follow_their_times(said, times, order):
    assert said(timed(*times)) == {"1": [f"u: {text}" for text in order]}


def test_doubtful_times_are_refused_until_settled(said, refusal):
    swappable = timed("01/02/2024", "02/01/2024")
    assert "--time-format" in refusal(swappable)
    assert said(swappable, time_format="%d/%m/%Y") == {"1": ["u: b", "u: a"]}
    midnight = timed("23:59", "00:01")
    assert "--time-column" in refusal(midnight)
    assert said(midnight, time_column="none") == {"1": ["u: a", "u: b"]}
    assert "row 2: cannot read the time 'later'" in refusal(timed("2024-03-01", "later"))
    assert "row 2: cannot read the time ''" in refusal(timed("2024-03-01", None))
    assert "--time-format" in refusal(swappable, time_format="%Q")


def test_a_workbook_with_a_cover_sheet_and_typed_cells(tmp_path, said, refusal):
    book = openpyxl.Workbook()
    book.active.append(["Exported in March"])
    for title, id_ in [("One", 1), ("Two", 2)]:
        sheet = book.create_sheet(title)
        for row in [
            ["Chats"],
            [],
            ["Ticket", "Date", "Time", "Sender", "Body"],
            [id_, date(2024, 3, 2), time(0, 1), "Agent", "a_x000D_\nb"],
            [float(id_), date(2024, 3, 1), time(23, 58), "Customer", "=1+1"],
            [id_, date(2024, 3, 1), time(23, 59), "Customer", 4],
            [id_, date(2024, 3, 2), time(0, 2), "Customer"],
        ]:
            sheet.append(row)
    book.save(path := tmp_path / "logs.xlsx")
    turns = ["u: =1+1", "u: 4", "s: a\nb"]
    assert said(path) == {"1": turns, "2": turns}
    assert said(path, sheet="two") == {"2": turns}
    assert "'Sheet'" in read(path).report.skipped_files[0]
    assert "'One', 'Two'" in refusal(path, sheet="Three")


def test_a_dataframe_may_keep_ids_in_its_index(said):
    frame = pd.DataFrame({"chat": [7.0, 7.0], "role": ["user", "bot"], "text": ["Hi", pd.NA]})
    assert said(frame.set_index("chat")) == {"7": ["u: Hi"]}


def spoken(*speakers):
    return pd.DataFrame({"chat": 1, "speaker": speakers, "text": "x"})


@pytest.mark.parametrize(
    ("speakers", "options", "sides"),
    [
        (["system", "user"], {}, "su"),
        (["human", "assistant", "tool"], {}, "us"),
        (["Ann", "Sam", "bot"], {"agent": "sam"}, "uss"),
        (["Ann", "Sam", "Lee"], {"user": ["Ann"]}, "uss"),
        (["user", "agent", "system"], {"ignore": "system"}, "us"),
        (["client", "agent"], {"user": "agent", "agent": "client"}, "su"),
    ],
)
def test_speakers_get_their_sides(said, speakers, options, sides):
    assert said(spoken(*speakers), **options) == {"1": [f"{side}: x" for side in sides]}


@pytest.mark.parametrize(
    ("speakers", "options", "cause"),
    [
        (["Ann", "Sam"], {}, "'Ann', 'Sam'; say who 'Ann' is with --user"),
        (["customer", "Sam"], {}, "who 'Sam' is"),
        (["user", "agent", "system"], {}, "who 'system' is"),
        (["customer", "bot", "human"], {}, "who 'human' is"),
        (["Ann", "Sam", "Lee"], {"user": "Ann", "agent": "Sam"}, "who 'Lee' is"),
        (["Ann", "Sam"], {"agent": "Sma"}, "--agent 'sma' matches none"),
        (["Ann"], {"user": "Ann", "agent": "ann"}, "more than one"),
    ],
)
def test_speakers_are_never_guessed(refusal, speakers, options, cause):
    assert cause in refusal(spoken(*speakers), **options)
