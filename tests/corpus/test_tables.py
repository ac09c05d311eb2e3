from datetime import date, datetime, time, timedelta

import openpyxl
import pandas as pd
import pytest

from dsi_pyro.corpus import read
from dsi_pyro.corpus.readers.number_formats import displayed

pytestmark = pytest.mark.usefixtures("storage")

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
        f"```csv\n{CLEAN}```\n",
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


def test_a_usual_name_beside_the_named_user_may_be_the_agent(said, refusal):
    for speakers in (["Contact", "User"], ["Contact", "User", "Bot"], ["Contact", "Client"]):
        assert f"who {speakers[1]!r} is" in refusal(spoken(*speakers), user="Contact")
    assert said(spoken("Contact", "User"), user="Contact", agent="User") == {"1": ["u: x", "s: x"]}


@pytest.mark.parametrize(
    "header",
    [
        "Chat/Id,Msg/Sent At,Msg/Author Role,Msg/Body",
        "data.ticket.id,data.created_at,data.author.type,data.text",
        "Case: Case Number,Message Timestamp,Message Sender,Message Text",
        "conversationId,messageCreatedAt,messageAuthor,messageBody",
        '"Chat\nID",Time,Speaker,Text',
        "chat,time,role,text," + ",".join(f"custom field {i}" for i in range(2000)),
    ],
    ids=range(6),
)
def test_headings_with_prefixes_line_breaks_or_of_any_length(save, said, header):
    rest = ",x" * (header.count(",") - 3)
    rows = f"1,2024-03-01 10:01,agent,Hello{rest}\n1,2024-03-01 10:00,user,Hi{rest}\n"
    assert said(save("logs.csv", f"{header}\n{rows}")) == {"1": ["u: Hi", "s: Hello"]}


@pytest.mark.parametrize("delimiter", ",\t")
def test_a_message_may_begin_with_a_quotation(save, said, delimiter):
    rows = 'chat|role|text\n1|user|"Ash" is the street\n1|agent|"Two\nlines"\n'.replace("|", delimiter)
    assert said(save("logs.tsv", rows)) == {"1": ['u: "Ash" is the street', "s: Two\nlines"]}


def test_a_workbook_gives_texts_as_shown_and_times_in_full(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["chat", "time", "role", "text", "share"])
    for row, (day, text, code) in enumerate([(2, 0.5, "0%"), (1, time(19, 30), "h:mm AM/PM")], 2):
        book.active.append([7, datetime(2024, 3, day, 12 - day), "user", text, 0.25])
        for column, shown in zip("ABDE", ["000", "h:mm", code, "0%"], strict=True):
            book.active[f"{column}{row}"].number_format = shown
    book.save(path := tmp_path / "logs.xlsx")
    (dialogue,) = read(path)
    assert (dialogue.id, dialogue.metadata) == ("007", {"share": "25%"})
    assert [turn.text for turn in dialogue.turns] == ["7:30 PM", "50%"]


@pytest.mark.parametrize(
    ("value", "code", "shown"),
    [
        (0.1 + 0.2, "General", "0.3"),
        (12345678901234, "General", "12345678901234"),
        (12345, "0.00E+00", "12345"),
        (True, "General", "TRUE"),
        (0.125, "0.0%", "12.5%"),
        (2.5, "0", "3"),
        (0.5, "#.##", ".5"),
        (1234567.5, '"£"#,##0.00', "£1,234,567.50"),
        (20, "#,##0.00\\ [$€-407]", "20.00 €"),
        (20, '_-"$"* #,##0_-;\\-"$"* #,##0_-', "$20"),
        (-20, "#,##0;[Red](#,##0)", "(20)"),
        (-20, "0.0", "-20.0"),
        (12000, '0,"k"', "12k"),
        (3, 'General" kg"', "3 kg"),
        (1234, "00000", "01234"),
        (5550100, "[<=9999999]###-####;(###) ###-####", "555-0100"),
        (2025550100, "[<=9999999]###-####;(###) ###-####", "(202) 555-0100"),
        (1.5, "# ?/?", "1 1/2"),
        (datetime(2024, 3, 5), "d-mmm", "5-Mar"),
        (datetime(2024, 3, 5), "mm-dd-yy", "2024-03-05"),
        (datetime(2024, 3, 5, 0, 7), "dd/mm/yy hh:mm", "05/03/24 00:07"),
        (datetime(2024, 3, 5), "[$-F800]dddd\\,\\ mmmm\\ dd\\,\\ yyyy", "Tuesday, March 05, 2024"),
        (time(0, 5, 9), "h:mm:ss AM/PM", "12:05:09 AM"),
        (time(0, 5, 9), "mm:ss", "05:09"),
        (timedelta(hours=26, minutes=5), "[h]:mm", "26:05"),
    ],
)
def test_a_cell_is_shown_by_its_format(value, code, shown):
    assert displayed(value, code) == shown


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        ('{"type": "text", "text": "A van"}', "A van"),
        ("{'type': 'text', 'text': {'value': 'A van'}}", "A van"),
        ('{"content_type": "text", "parts": ["A van"]}', "A van"),
        ('{"type": "van", "size": 3}', '{"type": "van", "size": 3}'),
        ("{'text': 1}, {'text': 2}", "{'text': 1}, {'text': 2}"),
    ],
)
def test_a_cell_that_holds_one_part_gives_its_text(cell, text):
    assert read(pd.DataFrame({"chat": [1], "role": ["user"], "text": [cell]}))[0].turns[0].text == text
