import json

import pandas as pd
import pytest

from dsi_pyro import DSIError
from dsi_pyro.downstream import Document, read_documents, read_tables

FAQ = [
    Document("1", "Are pets allowed?", "Yes, on a lead.", "hotel", "Élan House"),
    Document("2", "Can I cancel?", "Until noon."),
]
ROWS = [{"name": "Élan House", "stars": "4"}, {"name": "The Mill", "stars": ""}]


def saved(table, path):
    if path.suffix == ".xlsx":
        table.to_excel(path, index=False, startrow=2)
    elif path.suffix == ".csv":
        path.write_text("Our sheet\n\n" + table.to_csv(index=False, sep=";") + ";\n", "utf-8-sig")
    else:
        table.to_json(path, orient="records", lines=path.suffix == ".jsonl")
    return path


@pytest.mark.parametrize("ending", ["csv", "xlsx", "json", "jsonl"])
def test_every_format_gives_the_same_faq_and_table(tmp_path, ending):
    faq = pd.DataFrame(FAQ).drop(columns="id").rename(columns=str.title).replace("hotel", "Hotel. ")
    assert read_documents(saved(faq, tmp_path / f"faq.{ending}")) == FAQ
    (folder := tmp_path / "db").mkdir()
    table = pd.DataFrame({"Hotel name": ["Élan House", "The Mill"], "Stars": [4, None]}, dtype=object)
    saved(table, folder / f"Hotel_db.{ending}")
    assert read_tables(folder) == {"hotel": ROWS}


def test_rows_that_are_no_entities_are_left_out(tmp_path):
    (tmp_path / "fuel.csv").write_text(
        "```csv\nname,area,pumps\n,,-\nTotal,north,4\nShell,,2\nTotal,,6\n```\n"
    )
    assert [row["pumps"] for row in read_tables(tmp_path)["fuel"]] == ["4", "2"]


def test_a_header_of_groups_is_refused_but_an_index_and_a_spacer_are_not(tmp_path):
    (tmp_path / "inn.csv").write_text("Place,,Rating\nname,area,stars\nThe Mill,north,4\n")
    with pytest.raises(DSIError, match="row 2 has a cell under no heading"):
        read_tables(tmp_path)
    (tmp_path / "inn.csv").write_text(",name,,stars\n0,The Mill,,4\n")
    assert read_tables(tmp_path) == {"inn": [{"name": "The Mill", "stars": "4"}]}


def test_one_file_can_hold_several_tables(tmp_path):
    with pd.ExcelWriter(tmp_path / "all.xlsx") as book:
        for name in ("Hotel", "Inn"):
            pd.DataFrame(ROWS).to_excel(book, sheet_name=name, index=False)
    (tmp_path / "all.json").write_text(json.dumps({"hotel": ROWS, "inn": ROWS}))
    for name in ("all.xlsx", "all.json"):
        assert read_tables(tmp_path / name) == {"hotel": ROWS, "inn": ROWS}
    with pytest.raises(DSIError, match="second table called 'hotel'"):
        read_tables(tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("question,reply\nWhy?,So.\n", "needs the columns 'question' and 'answer'"),
        ("question,answer\nWhy?,\n", "row 2 has no answer"),
        ("question,answer\nWhy?,Well, so.\n", "row 2 has more cells"),
        ("id,question,answer\n7,Why?,So.\n7,How?,Thus.\n", "row 3 has the id '7'"),
        ("inn,question,answer\nMill,Pets?,Yes.\nElm,Pets?,No.\n", "row 3 gives another answer"),
        ("question,answer\n", "has no documents"),
    ],
)
def test_a_faulty_faq_is_refused_with_its_place(tmp_path, text, message):
    (tmp_path / "faq.csv").write_text(text)
    with pytest.raises(DSIError, match=message):
        read_documents(tmp_path / "faq.csv")


def test_a_title_of_two_cells_is_not_taken_for_the_header_but_a_note_is_left_out(tmp_path):
    (tmp_path / "inn.csv").write_text("Our inns,May,\n,,\nname,area,stars\nThe Mill,north,4\n")
    with pytest.raises(DSIError, match="row 3 has a cell under no heading"):
        read_tables(tmp_path)
    (tmp_path / "inn.csv").write_text("name,stars,,\nThe Mill,4,,checked\nElm,3,shut,\n")
    assert [row["stars"] for row in read_tables(tmp_path)["inn"]] == ["4", "3"]


def test_rows_under_their_names_in_json_are_not_taken_for_one_row(tmp_path):
    (tmp_path / "inn.json").write_text(json.dumps({"The Mill": {"stars": 4}, "Elm": {"stars": 3}}))
    with pytest.raises(DSIError, match="save its rows as a list"):
        read_tables(tmp_path)


def test_of_several_columns_of_names_the_tables_own_names_its_rows(tmp_path):
    (tmp_path / "inn.csv").write_text("Owner name,Inn name\nJo,The Mill\n")
    assert read_tables(tmp_path) == {"inn": [{"owner name": "Jo", "name": "The Mill"}]}


def test_an_answer_for_all_has_no_entity(tmp_path):
    rows = "".join(f"{entity},Pets?,Yes.\n" for entity in ("All", "N/A", "*", "All Saints"))
    (tmp_path / "faq.csv").write_text(f"entity,question,answer\n{rows}")
    assert [document.entity for document in read_documents(tmp_path / "faq.csv")] == [
        "",
        "",
        "",
        "All Saints",
    ]
