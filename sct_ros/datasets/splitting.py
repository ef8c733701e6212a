"""Splitting an object set for training and validation."""

import numpy as np

from sct_ros.datasets.objects import ObjectSet
from sct_ros.errors import FileError

_ATTEMPTS = 50


def split(objects: ObjectSet, share: float, seed: int = 0) -> tuple[ObjectSet, ObjectSet]:
    """Training and validation sets that share no group, and that both have every class.

    Args:
        objects: the set.
        share: of the groups, for validation. It gets more if that is needed for it to have every class.
        seed: chooses the groups.

    Raises:
        FileError: the groups allow no such split.
    """
    groups, group_of = np.unique(objects.group, return_inverse=True)
    classes, class_of = np.unique(objects.label, return_inverse=True)
    if len(groups) < 2:
        raise FileError(
            "the set has one group, whose objects may recur. Make the validation set from another recording."
        )
    has_class = np.zeros((len(groups), len(classes)), bool)
    has_class[group_of, class_of] = True
    if lone := classes[has_class.sum(0) == 1].tolist():
        raise FileError(
            f"these classes lie in one group each, so they cannot be both learnt and validated: {', '.join(lone)}. "
            "Label them in another recording too, or in another part of a long one."
        )

    rng = np.random.default_rng(seed)
    for _ in range(_ATTEMPTS):
        chosen = _validation_groups(has_class, rng.permutation(len(groups)), round(share * len(groups)))
        if has_class[chosen].any(0).all():
            return objects.take(np.flatnonzero(~chosen[group_of])), objects.take(np.flatnonzero(chosen[group_of]))
    raise FileError(
        "no split of the groups was found that gives both sets every class. Label the rare ones more often."
    )


def _validation_groups(has_class: np.ndarray, order: np.ndarray, count: int) -> np.ndarray:
    """(groups,) bool: a group for each class from the rarest on, and then others up to `count`.

    Groups are tried in `order`. One that is the last to have a class stays in training.
    """
    chosen = np.zeros(len(order), bool)
    left = has_class.sum(0)  # for each class, the training groups that have it

    def try_to_take(group: int) -> bool:
        if chosen[group] or (left[has_class[group]] == 1).any():
            return False
        chosen[group] = True
        left[has_class[group]] -= 1
        return True

    for column in np.argsort(left, kind="stable"):
        if not has_class[chosen, column].any():
            for group in order[has_class[order, column]]:
                if try_to_take(group):
                    break
    for group in order:
        if chosen.sum() >= count:
            break
        try_to_take(group)
    return chosen
