import numpy as np
from scipy.spatial.transform import Rotation

from sct_ros.geometry.rotations import quaternions


def test_quaternions_are_scipys_also_for_half_turns():
    turns = np.concatenate([Rotation.random(500, 0).as_matrix(), Rotation.create_group("O").as_matrix()])
    agreement = (quaternions(turns) * Rotation.from_matrix(turns).as_quat()).sum(1)
    np.testing.assert_allclose(np.abs(agreement), 1)
    assert quaternions(turns[:0]).shape == (0, 4)
