import shutil

import dsi_pyro as dsi
from dsi_pyro.evaluation import score

AGAIN = "fit naming.jsonl --model hmm --steps 1"


def test_a_review_outlasts_other_logs_and_another_model(cli, refusal, files):
    cli("review run --name-on naming.jsonl")
    shutil.copytree("run", "earlier")
    assert "has a review of its own" in refusal(f"{AGAIN} --start-from earlier --out run --overwrite")
    assert "were in the earlier fit" in cli(f"{AGAIN} --start-from earlier --out next").stderr
    cli(f"{AGAIN} --out run --overwrite")
    earlier, later, new = dsi.load("earlier").schema, dsi.load("run"), dsi.read("new.jsonl")
    assert later.schema == dsi.load("next").schema
    shared = later.schema.decisions.keys() & earlier.decisions.keys()
    assert shared and all(later.schema.decisions[s].name == earlier.decisions[s].name for s in shared)
    afresh = dsi.name_from_gold(later, dsi.read("naming.jsonl"))
    carried, best = (
        score(new, fit.predict(new)).summary()["strict"]["turn_recall"] for fit in (later, afresh)
    )
    assert carried > 0.8 * best > 0
    assert earlier.by_id.keys() <= {*later.schema.by_id, *later.schema.retired}
