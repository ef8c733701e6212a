"""A bundle gives the results that it gave when it was made, however the pre-processing is rewritten."""

from pathlib import Path

import numpy as np
import pytest
from released.pins import PINS, results_of


@pytest.mark.parametrize("model", PINS, ids=lambda model: "/".join(Path(model).parts[-3:]))
def test_raw_clusters_give_the_pinned_results(model):
    pinned, found = np.load(PINS[model]), results_of(model)
    assert found.keys() == pinned.keys()
    np.testing.assert_array_equal(found["label"], pinned["label"])
    np.testing.assert_array_equal(found["trust"], pinned["trust"])
    for name in ("score", "rotation", "center", "size"):
        np.testing.assert_allclose(found[name], pinned[name], atol=2e-3, err_msg=name)
    if "parts" in pinned:
        assert np.mean(found["parts"] == pinned["parts"]) > 0.999
