import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sct_ros import SctError
from sct_ros.datasets.objects import ObjectSet
from sct_ros.datasets.splitting import split


def object_set(groups):
    """From the classes of each group."""
    return ObjectSet.of([(np.eye(3), name, None, str(group)) for group, names in enumerate(groups) for name in names])


@given(st.lists(st.sets(st.sampled_from("abcd"), min_size=1), min_size=1, max_size=7), st.floats(0.01, 2))
def test_both_sets_get_every_class_wherever_the_groups_allow_it(groups, share):
    objects = object_set(map(sorted, groups))
    classes = set(objects.label)

    def classes_of(chosen, side):
        return set().union(*(names for names, taken in zip(groups, chosen, strict=True) if taken == side))

    choices = itertools.product((True, False), repeat=len(groups))
    if not any(classes_of(chosen, True) == classes_of(chosen, False) == classes for chosen in choices):
        with pytest.raises(SctError):
            split(objects, share)
        return
    train, val = split(objects, share)
    assert set(train.label) == set(val.label) == classes
    assert not set(train.group) & set(val.group)
    assert len(train) + len(val) == len(objects)


def test_a_rare_class_is_validated_and_the_share_is_kept():
    for seed in range(10):
        _, val = split(object_set(["ab"] * 48 + ["abc"] * 2), 0.2, seed)
        assert (len(set(val.group)), sum(val.label == "c")) == (10, 1)


def test_a_class_in_one_group_is_named():
    with pytest.raises(SctError, match="validated: cone"):
        split(object_set([["car"], ["car"], ["car", "cone"]]), 0.2)
