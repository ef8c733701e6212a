import laspy
import numpy as np
import pypcd4
import pytest

from sct_ros.errors import FileError
from sct_ros.io.files import read_points

POINTS = np.array([[1.5, -2.25, 0.125], [10.0, 20.5, -1.75], [3.125, 4.0, 5.5], [7.25, 8.5, 9.75]])
IDS = [4, 4, 7, 7]


def rows(separator=",", decimal=".", before="", after=""):
    cells = [
        [*(str(value).replace(".", decimal) for value in point), str(number)]
        for point, number in zip(POINTS, IDS, strict=True)
    ]
    return "".join(before.format(index) + separator.join(row) + after + "\n" for index, row in enumerate(cells))


TEXTS = {
    "clean": "x,y,z,cluster_id\n" + rows(),
    "excel": "\ufeffX;Y;Z;Cluster ID\r\n" + rows(";", ",").replace("\n", "\r\n") + ";;;\r\n",
    "sep line": "sep=;\nx;y;z;cluster_id\n" + rows(";"),
    "title": "Survey of 3 May, north gate\n\nx (m),y (m),z (m),cluster_id\n\n" + rows(),
    "pandas": ",x,y,z,cluster_id\n" + rows(before="{},"),
    "cloudcompare": "//X Y Z Scalar_cluster_id\n4\n" + rows(" "),
    "savetxt": "# x y z cluster_id\n" + rows(","),
    "tabs": "x\ty\tz\tcluster_id\tnote\n" + rows("\t", after="\tseen twice"),
    "quoted": '"x","y","z","cluster_id"\n' + rows('","', ",", '"', '"'),
    "joined": "x,y,z,cluster_id\n" + rows().replace("\n3.125", "\nx,y,z,cluster_id\n3.125"),
}


def xyz(cloud):
    return np.stack([cloud.column(axis) for axis in "xyz"], axis=1)


def written(path, text):
    path.write_bytes(text.encode())
    return read_points(path)


@pytest.mark.parametrize("name", TEXTS)
def test_text_as_people_save_it(tmp_path, name):
    cloud = written(tmp_path / "POINTS.CSV", TEXTS[name])
    np.testing.assert_array_equal(xyz(cloud), POINTS)
    assert cloud.column("cluster_id").tolist() == IDS


@pytest.mark.parametrize("text", [rows(), rows("   ", before="  "), rows(";", ","), rows(" ", ","), "4\n" + rows("\t")])
def test_text_without_a_header(tmp_path, text):
    np.testing.assert_array_equal(xyz(written(tmp_path / "points.xyz", text)), POINTS)


def test_named_clusters_stay_apart(tmp_path):
    cloud = written(tmp_path / "a.csv", "x,y,z,cluster\n1,1,1,gate\n2,2,2,bin\n3,3,3,gate\n")
    assert cloud.column("cluster").tolist() == [1, 0, 1]


def test_units_in_the_header_are_converted(tmp_path):
    np.testing.assert_allclose(xyz(written(tmp_path / "a.csv", "x [mm],y [mm],z_mm,id\n" + rows())), POINTS / 1000)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y,z,id\n" + rows() + "Total,1,2,3\n", "line 6: 'Total'"),
        ("x,y,z,id\n" + rows(",", ","), "line 2: expected 4 columns"),
        (rows(",", ","), "both separator and decimal mark"),
        (rows(before="{},"), "counts the rows"),
        ("t,a,b,c\n" + rows(), "no columns named x, y and z"),
        ('x,y,z\n"1,234",2,3\n', "'1,234'"),
        ("x,y,z\n1,2,3\n#DIV/0!,2,3\n", "line 3: '#DIV/0!'"),
        ("x,y,z,cluster_id\n1,2,3,\n", "'cluster_id' is empty"),
        ("x,y,z\n", "no points"),
        ("hello\n", "neither a header"),
    ],
)
def test_ambiguous_text_names_the_cause(tmp_path, text, cause):
    with pytest.raises(FileError, match=cause):
        written(tmp_path / "a.csv", text)


def save(path):
    table = np.c_[POINTS, IDS].astype("<f4")
    if path.suffix == ".pcd":
        cloud = pypcd4.PointCloud.from_points(np.tile(table, (50, 1)), ("x", "y", "z", "label"), [np.float32] * 4)
        cloud.save(path, pypcd4.Encoding(path.stem))
    elif path.suffix == ".ply":
        properties = "".join(f"property float {name}\n" for name in ("x", "y", "z", "scalar_label"))
        body = rows(" ").encode() if path.stem == "ascii" else table.tobytes()
        path.write_bytes(f"ply\nformat {path.stem} 1.0\nelement vertex 4\n{properties}end_header\n".encode() + body)
    elif path.suffix in (".las", ".laz"):
        cloud = laspy.create(point_format=3)
        cloud.header.scales = [0.001] * 3
        cloud.add_extra_dim(laspy.ExtraBytesParams("label", "u2"))
        cloud.x, cloud.y, cloud.z, cloud.label = *POINTS.T, IDS
        cloud.write(path)
    elif path.suffix == ".npy":
        np.save(path, np.rec.fromarrays(table.T, names="x,y,z,label") if path.stem == "named" else table)
    else:
        table.tofile(path)


@pytest.mark.parametrize(
    "name",
    ["ascii.pcd", "binary.pcd", "binary_compressed.pcd", "ascii.ply", "binary_little_endian.ply"]
    + ["a.las", "a.laz", "named.npy", "a.npy", "a.bin"],
)
def test_each_format_is_read_and_refused_when_cut_short(tmp_path, name):
    save(path := tmp_path / name)
    cloud = read_points(path)
    np.testing.assert_allclose(xyz(cloud)[:4], POINTS)
    assert cloud.column("column4" if name in ("a.npy", "a.bin") else "label")[:4].tolist() == IDS
    (cut := tmp_path / f"cut-{name}").write_bytes(path.read_bytes()[:-36])
    with pytest.raises(FileError, match=f"cut-{name}"):
        read_points(cut)


def test_a_pickle_is_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}, {}]), allow_pickle=True)
    with pytest.raises(FileError, match="a.npy is not a readable"):
        read_points(tmp_path / "a.npy")
