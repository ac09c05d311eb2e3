import gc

import torch

import dsi_pyro as dsi


def test_a_fit_leaves_no_tables_for_the_cycle_collector(logs):
    """It counts objects and not bytes, so tensors that are caught in a cycle pile up by the gigabyte."""
    features = dsi.featurize(logs, dsi.DSIState())
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        fit = dsi.fit(features, training=dsi.Training(steps=2))
        fit.predict()
        gc.collect()
        stranded = sum(x.nbytes for x in gc.garbage if type(x) is torch.Tensor)
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
    assert stranded < sum(x.nbytes for x in fit.model.parameters()) / 10
