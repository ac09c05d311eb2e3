import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus import Turn, download, read

BELIEF = [{"act": "inform", "slots": [["area", "north"]]}, {"act": "request", "slots": [["slot", "phone"]]}]
WOZ = [
    {"dialogue_idx": 0, "dialogue": [{"system_transcript": "", "transcript": "Hi", "belief_state": BELIEF}]}
]


@pytest.fixture
def mirror(tmp_path, save, monkeypatch):
    """A server on loopback that holds a tiny WOZ, and lists the files asked of it."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for split in ("train", "validate", "test"):
        save(f"mirror/woz_{split}_en.json", WOZ)
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "mirror")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield (
            partial(download, folder=tmp_path / "data", base_url=f"http://127.0.0.1:{server.server_port}"),
            asked,
        )
        server.shutdown()


def test_a_download_is_readable_and_fetched_once(mirror, refusal):
    fetch, asked = mirror
    folder = fetch("woz")
    assert fetch("woz") == folder and len(asked) == 3
    assert "--split" in refusal(folder)
    (dialogue,) = read(f"{folder}:dev")
    assert (dialogue.id, dialogue.turns) == ("dev/0", (Turn("user", "Hi", {"area": ("north",)}, ("phone",)),))


def test_a_failed_download_leaves_no_corpus_and_carries_on(mirror, save, tmp_path):
    fetch, asked = mirror
    save("mirror/woz_test_en.json", json.dumps(WOZ)[:-5])
    with pytest.raises(DSIError, match=r"woz_test_en\.json: the answer is not a whole"):
        fetch("woz")
    assert not (tmp_path / "data/woz").exists()
    save("mirror/woz_test_en.json", WOZ)
    assert len(read(fetch("woz"), split="all")) == 3
    assert asked[3:] == ["/woz_test_en.json"]


def test_refusals(mirror, save):
    fetch, _ = mirror
    with pytest.raises(DSIError, match="multiwoz, sgd, woz"):
        fetch("atis")
    with pytest.raises(DSIError, match=r"MultiWOZ_2\.1\.zip: the server answered 404"):
        fetch("multiwoz")
    mine = save("data/woz/notes.txt", "mine")
    with pytest.raises(DSIError, match="exists but lacks"):
        fetch("woz")
    assert mine.read_text() == "mine"
