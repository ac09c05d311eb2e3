import pickle

import pandas as pd
import pytest

from dsi_pyro.corpus import Turn, dialogue, read, write

pytestmark = pytest.mark.usefixtures("storage")

TABLE = """chat,time,role,text,channel,mood,rating,state
1,2024-03-01 10:00,user,Hi,web,calm,,open
1,2024-03-01 10:01,agent,Hello,web,warm,5,closed
2,2024-03-02 10:00,user,Hi,phone,cross,,open
"""


def metadata(corpus):
    return [(d.metadata, [turn.metadata for turn in d.turns]) for d in corpus]


def test_a_column_is_the_dialogues_if_no_conversation_has_two_values(save):
    first, second = metadata(read(save("logs.csv", TABLE)))
    assert first == (
        {"channel": "web", "rating": "5"},
        [
            {"time": "2024-03-01 10:00", "mood": "calm", "state": "open"},
            {"time": "2024-03-01 10:01", "mood": "warm", "rating": "5", "state": "closed"},
        ],
    )
    assert second == ({"channel": "phone"}, [{"time": "2024-03-02 10:00", "mood": "cross", "state": "open"}])


def test_keys_stay_where_the_export_has_them(save):
    message = {"role": "user", "content": "Hi", "author": {"city": "Leeds"}, "tags": ["new"], "note": None}
    chats = [{"id": id_, "metadata": {"week": 3}, "messages": [message]} for id_ in "ab"]
    corpus = read(save("chats.json", {"shop": "north", "chats": chats}))
    assert metadata(corpus)[1] == ({"shop": "north", "week": 3}, [{"author.city": "Leeds", "tags": ["new"]}])


def test_our_formats_other_keys_are_written_as_they_were(save, tmp_path):
    turn = '{"speaker": "user", "text": "Hi", "intents": {"inn": "book"}}'
    line = f'{{"id": "a", "facts": ["x"], "turns": [{turn}]}}\n'
    corpus = read(save("in.jsonl", line))
    assert metadata(corpus) == [({"facts": ["x"]}, [{"intents": {"inn": "book"}}])]
    write(corpus, tmp_path / "out.jsonl")
    assert (tmp_path / "out.jsonl").read_text() == line


@pytest.mark.parametrize(
    "name", ["id", "turns", "state", "speaker", "metadata", "data_split", "log", "frames", "session_id"]
)
@pytest.mark.parametrize("values", ["xx", "xy"])
def test_a_column_of_any_name_survives_conversion(tmp_path, name, values):
    frame = pd.DataFrame({"conversation_id": 1, "role": "user", "text": ["a", "b"], name: list(values)})
    corpus = read(frame)
    assert corpus[0].metadata.get(name, corpus[0].turns[0].metadata.get(name)) == "x"
    write(corpus, tmp_path / "out.jsonl")
    again = read(tmp_path / "out.jsonl")
    assert again == corpus and metadata(again) == metadata(corpus)


def test_metadata_survives_the_temporary_file_a_prefix_and_pickling(save, monkeypatch):
    expected = metadata(read(path := save("logs.csv", TABLE)))
    monkeypatch.setattr(dialogue, "HELD_MESSAGES", 1)
    assert metadata(pickle.loads(pickle.dumps(read(path, prefix_ids=True)))) == expected


def test_one_turn_cannot_give_metadata_to_all():
    with pytest.raises(TypeError):
        Turn("user", "Hi").metadata["mood"] = "calm"
