import json

import pytest

from dsi_pyro import DSIError
from dsi_pyro.downstream.common.inference_pairs import Pair, read_pairs
from dsi_pyro.states.sheet import write_xlsx

PAIRS = [
    Pair("It is red, I see.", "It is red.", "entailment"),
    Pair("It is red.", "It is blue.", "contradiction"),
]
SNLI = [dict(zip(("sentence1", "sentence2", "gold_label"), pair, strict=True)) for pair in PAIRS]
FILES = {
    "lines.jsonl": "\n".join(json.dumps(pair._asdict()) for pair in PAIRS),
    "snli.json": json.dumps([*SNLI, SNLI[0] | {"gold_label": "-"}], indent=1),
    "saved.csv": "Our pairs\n\nLabel;Premise;Hypothesis\n"
    "Entailment;It is red, I see.;It is red.\n;;\nCONTRADICTION ;It is red.;It is blue.\n",
}


def test_every_kind_of_file_gives_the_same_pairs(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    write_xlsx([Pair._fields, *PAIRS], tmp_path / "book.xlsx")
    assert [read_pairs(file) for file in tmp_path.iterdir()] == [PAIRS] * 4


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "premise,label\nIt is.,neutral", "has no 'hypothesis', only 'premise', 'label'"),
        ("a.csv", "premise,hypothesis,label\nIt is.,It is.,0", "row 2: the label '0' is none of"),
        ("a.csv", "premise,hypothesis,label\nIt is.,,neutral", "row 2 has no hypothesis"),
        ("a.csv", "premise,hypothesis,label\nIt is, yes.,It is.,neutral", "row 2 has more cells"),
        ("a.csv", "", "has no labelled pairs"),
        ("a.json", '["It is."]', "item 1 must be an object"),
        ("a.doc", "", "save it as .csv"),
    ],
)
def test_a_bad_file_is_refused_with_the_place_and_the_cause(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(DSIError, match=message):
        read_pairs(tmp_path / name)
