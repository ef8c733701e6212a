import struct
import tracemalloc
from pathlib import Path

import laspy
import lzf
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from laspy.vlrs.known import GeoKeyDirectoryVlr, GeoKeyEntryStruct, WktCoordinateSystemVlr

from sct_ros.errors import FileError
from sct_ros.io.files import read_points

POINTS = np.array([[1.5, -2.25, 0.125], [10.0, 20.5, -1.75], [3.125, 4.0, 5.5], [7.25, 8.5, 9.75]])
IDS = [4, 4, 7, 7]
TABLE = np.c_[POINTS, IDS].astype("<f4")
WRITTEN_BY_OTHERS = sorted(Path(__file__).with_name("written_by").glob("*_*"))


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
    "title about x y z": "Points as x y z in metres\nring,x,y,z,cluster_id\n" + rows(before="9,"),
    "comment about x y z": "ring,x,y,z,cluster_id\n# x y z are in metres\n" + rows(before="9,"),
    "header in a comment": "# columns: ring px py pz cluster_id\n# by Ann\n" + rows(before="9,"),
    "units between spaces": "x (m) y (m)  z (m) cluster_id\n" + rows(" \t"),
    "old mac": ("x,y,z,cluster_id\n" + rows()).replace("\n", "\r"),
    "veloview": '"laser_id","Points_m_XYZ:0","Points_m_XYZ:1","Points_m_XYZ:2","cluster_id"\n' + rows(before="3,"),
    "paraview": '"Points:0","Points:1","Points:2","cluster_id"\n' + rows(),
    "pandarview": "Point ID,Points_m_XYZ_0,Points_m_XYZ_1,Points_m_XYZ_2,cluster_id\n" + rows(before="{},"),
    "ouster-cli": "# frame num: 0\n# ROW, RANGE (mm), X1 (m), Y1 (m), Z1 (m), cluster_id, X2 (m), Y2 (m), Z2 (m)\n"
    + rows(before="99,2700,", after=",0,0,0"),
    "livox viewer": "Version,Slot ID,LiDAR Index,Error Code,X,Y,Z,cluster_id,Ori_x,Ori_y,Ori_z\n"
    + rows(before="5,1,1,0x00000000,", after=",1500,-2250,125"),
    "livox viewer 2": "Version,LiDAR Index,X,Y,Z,cluster_id,Ori_x\n47MDN540030520,0.0,2,9,12975552\n"
    + rows(before="0,0,", after=",0"),
}


def xyz(cloud):
    return np.stack([cloud.column(axis) for axis in "xyz"], axis=1)


def written(path, content, columns=""):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_points(path, columns.split(",") if columns else ())


@pytest.mark.parametrize("name", TEXTS)
def test_text_as_people_save_it(tmp_path, name):
    cloud = written(tmp_path / "POINTS.CSV", TEXTS[name])
    np.testing.assert_array_equal(xyz(cloud), POINTS)
    assert cloud.column("cluster_id").tolist() == IDS


@pytest.mark.parametrize(
    "text",
    [rows(), rows("   ", before="  "), rows(";", ","), rows(" ", ","), "4\n" + rows("\t")]
    + ["# Scan of the car\n" + rows(" "), "Yard, 3 May 2024\n" + rows(), ",,\n" + rows(before=",", after=",")],
)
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
        (
            "# ring,east,north,up,i\n" + rows(before="9,"),
            "but ring, east, north, up, i. Name every column with --columns",
        ),
        ("range azimuth elevation\n1.5 2 3\n", "no columns named x, y and z"),
        ("# the points are x y z\n" + rows(" ", after=" 1 2 3"), "does not fit the rows"),
        (rows(before="9,"), "only whole numbers"),
        ('x,y,z,note\n1,2,3,"tall\n4,5,6,b\n', "quotation mark that is not closed"),
        ("x,y,z,x\n" + rows(), "'x' occurs twice"),
        ("x (deg),y,z\n1,2,3\n", "is in 'deg'"),
        (("x,y,z,id\n" + rows()).encode("utf-16"), "Save it as UTF-8"),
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


@pytest.mark.parametrize("header", ["", "# ring,east,north,up,i\n", "a,b,c,d,e\n", "x,y,z,d,e\n"])
def test_columns_name_a_text_file_in_place_of_its_header(tmp_path, header):
    cloud = written(tmp_path / "a.csv", header + rows(before="{},"), "_,X,y,z,cluster_id")
    np.testing.assert_array_equal(xyz(cloud), POINTS)
    assert list(cloud.columns) == ["x", "y", "z", "cluster_id"]


@pytest.mark.parametrize(
    ("name", "columns", "cause"),
    [
        ("a.csv", "x,y,z", "has 4 columns, and --columns names 3"),
        ("a.csv", "x,y,i,j", "needs x, y and z"),
        ("a.csv", "x,y,z,z", "'z' twice"),
        ("a.bin", "x,y,z:flaot32", "Did you mean 'float32'"),
    ],
)
def test_columns_that_do_not_fit_are_refused(tmp_path, name, columns, cause):
    with pytest.raises(FileError, match=cause):
        written(tmp_path / name, rows(), columns)


def test_what_a_column_holds_may_show_only_far_down_the_file(tmp_path):
    text = "x;y;z;cluster;note\n" + "0;0;0;;\n" * 5000 + "1,5;2;3;gate;wet\n4;5;6;bin;7\n"
    cloud = written(tmp_path / "a.csv", text)
    assert cloud.column("x")[-3:].tolist() == [0, 1.5, 4]
    assert cloud.column("cluster")[-3:].tolist() == [-1, 1, 0]


def test_text_takes_under_five_times_its_size_in_memory(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("x,y,z,cluster_id\n" + rows() * 15_000)
    tracemalloc.start()
    cloud = read_points(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert cloud.count == 60_000
    assert peak < 5 * path.stat().st_size


@pytest.mark.parametrize("path", WRITTEN_BY_OTHERS, ids=lambda path: path.name)
def test_files_that_pcl_vtk_and_cloudcompare_wrote(path):
    cloud = read_points(path)
    np.testing.assert_array_equal(xyz(cloud), POINTS)
    if path.name.startswith("pcl"):
        assert cloud.column("label").tolist() == IDS


def pcd(encoding, body, fields="x y z label", sizes="4 4 4 4", types="F F F F", counts="1 1 1 1", points=4):
    header = f"VERSION 0.7\nFIELDS {fields}\nSIZE {sizes}\nTYPE {types}\nCOUNT {counts}\nPOINTS {points}\n"
    return f"{header}DATA {encoding}\n".encode() + body


def compressed(data):
    packed = lzf.compress(data, 2 * len(data))
    return struct.pack("<II", len(packed), len(data)) + packed


PADDED = {"fields": "x y z _ label _", "sizes": "4 4 4 1 4 1", "types": "F F F U F U", "counts": "1 1 1 4 1 0"}
PCD = {
    "version 5": "# .PCD v.5\nCOLUMNS x y z label\nPOINTS 4\nDATA ascii\n" + rows(" "),
    "version 6": "VERSION .6\nFIELDS x y z label\nSIZE 4 4 4 4\nTYPE F F F U\nWIDTH 2\nHEIGHT 2\nDATA ascii\n"
    + rows(" "),
    "windows": ("\ufefffields\tX Y Z Label\n\npoints 4\ndata ASCII\n" + rows("\t", after=" ") + "\n").replace(
        "\n", "\r\n"
    ),
    "doubles": pcd("binary", TABLE.astype("<f8").tobytes(), sizes="8 8 8 8"),
    "padding": pcd("binary", np.insert(TABLE, 3, 0, axis=1).tobytes() + bytes(99), **PADDED),
    "padding that is not compressed": pcd("binary_compressed", compressed(TABLE.T.tobytes()), **PADDED),
    "padding that is": pcd("binary_compressed", compressed(np.insert(TABLE, 3, 0, axis=1).T.tobytes()), **PADDED),
}


@pytest.mark.parametrize("name", PCD)
def test_pcd_in_each_version_and_spelling(tmp_path, name):
    cloud = written(tmp_path / "a.pcd", PCD[name])
    np.testing.assert_array_equal(xyz(cloud), POINTS)
    assert cloud.column("label").tolist() == IDS


def ply(encoding, line_end="\n", lists=((), (), (), ()), faces=()):
    """Faces come before the vertices, each of which has a list between its x and its y."""
    header = [
        "ply",
        f"format {encoding} 1.0",
        "comment no end_header yet, Grüße",
        f"element face {len(faces)}",
        "property list uchar int vertex_indices",
        "element vertex 4",
        "property double x",
        "property list ushort int16 seen_by",
        "property float32 y",
        "property float z",
        "property uint8 scalar_Label",
        "element edge 0",
        "end_header",
    ]
    records = [(f"B{len(face)}i", [len(face), *face]) for face in faces]
    for (x, y, z), seen_by, label in zip(POINTS.tolist(), lists, IDS, strict=True):
        records.append((f"dH{len(seen_by)}hffB", [x, len(seen_by), *seen_by, y, z, label]))
    if encoding == "ascii":
        body = "".join(" ".join(map(str, values)) + line_end for _, values in records).encode()
    else:
        order = ">" if "big" in encoding else "<"
        body = b"".join(struct.pack(order + layout, *values) for layout, values in records)
    return (line_end.join(header) + line_end).encode("latin-1") + body


INDICES = st.lists(st.integers(0, 3), max_size=11)


@given(
    encoding=st.sampled_from(["ascii", "binary_little_endian", "binary_big_endian"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    lists=st.lists(INDICES, min_size=4, max_size=4),
    faces=st.lists(INDICES, max_size=3),
)
def test_ply_with_any_lists_and_elements(tmp_path_factory, encoding, line_end, lists, faces):
    cloud = written(tmp_path_factory.getbasetemp() / "any.ply", ply(encoding, line_end, lists, faces))
    np.testing.assert_array_equal(xyz(cloud), POINTS)
    assert cloud.column("label").tolist() == IDS


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.pcd", pcd("ascii", rows(" ").encode(), points=3), "more than the 3 points"),
        ("a.pcd", pcd("binary", TABLE.tobytes(), points=2), "more than the 2 points"),
        ("a.pcd", pcd("ascii", rows(" ", after=" 1").encode()), "point 1 has 5 values"),
        ("a.pcd", pcd("ascii", rows(" ", ",").encode()), "point 1 has a value that is no number"),
        ("a.pcd", pcd("binary", b"", points=10**10), "the limit is 4,000,000"),
        ("a.pcd", pcd("binary", TABLE.tobytes(), fields="a b c d"), "needs numeric fields x, y and z"),
        ("a.pcd", pcd("binary", b"", sizes="4 4 4"), "for each of its 4 FIELDS"),
        ("a.pcd", ply("ascii"), "no PCD header"),
        ("a.ply", pcd("ascii", b""), "does not start with the line 'ply'"),
        ("a.ply", ply("ascii").replace(b"double", b"real"), "unknown type 'real'"),
        ("a.ply", ply("ascii").replace(b"element vertex", b"element node"), "no element named vertex"),
        ("a.bin", b"CCB2" + bytes(60), "CloudCompare's own format"),
        ("a.las", b"nonsense" * 99, "neither LAS nor LAZ"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_file_names_the_cause(tmp_path, name, content, cause):
    with pytest.raises(FileError, match=cause):
        written(tmp_path / name, content)


def las(points=POINTS):
    cloud = laspy.create(point_format=3)
    cloud.header.scales = [0.001] * 3
    cloud.add_extra_dim(laspy.ExtraBytesParams("label", "u2"))
    cloud.x, cloud.y, cloud.z = points.T
    cloud.label = IDS
    return cloud


def save(path):
    if path.suffix == ".pcd":
        bodies = {"ascii": rows(" ").encode(), "binary": TABLE.tobytes()}
        path.write_bytes(pcd(path.stem, bodies.get(path.stem) or compressed(TABLE.T.tobytes())))
    elif path.suffix == ".ply":
        path.write_bytes(ply(path.stem))
    elif path.suffix in (".las", ".laz"):
        las().write(path)
    elif path.suffix == ".npy":
        np.save(path, np.rec.fromarrays(TABLE.T, names="x,y,z,label") if path.stem == "named" else TABLE)
    else:
        TABLE.tofile(path)


FORMATS = ["ascii.pcd", "binary.pcd", "binary_compressed.pcd", "ascii.ply", "binary_little_endian.ply"]
FORMATS += ["a.las", "a.laz", "named.npy", "a.npy", "a.bin"]


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_is_read_and_refused_when_cut_short(tmp_path, name):
    save(path := tmp_path / name)
    cloud = read_points(path)
    np.testing.assert_allclose(xyz(cloud), POINTS)
    assert cloud.column("column4" if name in ("a.npy", "a.bin") else "label").tolist() == IDS
    with pytest.raises(FileError, match=f"cut-{name}"):
        written(tmp_path / f"cut-{name}", path.read_bytes()[:-36])


@pytest.mark.parametrize("name", [name for name in FORMATS if not name.endswith((".las", ".laz"))])
def test_a_damaged_file_is_refused_in_our_own_words(tmp_path, name):
    save(path := tmp_path / name)
    whole = path.read_bytes()
    rng = np.random.default_rng(0)
    for place in range(0, len(whole), 2):
        for content in (whole[:place], whole[:place] + rng.bytes(1) + whole[place + 1 :]):
            try:
                written(path, content)
            except FileError as error:
                cause = str(error).partition("point file: ")[2]
                if not cause.startswith(("it ", "its ", "point ", "a point", "read as", "expected a row", "the ")):
                    raise


def geo_keys(units):
    directory = GeoKeyDirectoryVlr()
    directory.geo_keys = [GeoKeyEntryStruct(key, 0, 1, unit) for key, unit in units.items()]
    directory.geo_keys_header.number_of_keys = len(units)
    return directory


FEET = 'PROJCS["a",GEOGCS["b",UNIT["degree",0.0174]],UNIT["foot",0.3048]]'


@pytest.mark.parametrize(
    ("record", "metres"),
    [
        (geo_keys({3076: 9002}), [0.3048] * 3),
        (geo_keys({3076: 9001, 4099: 9002}), [1, 1, 0.3048]),
        (WktCoordinateSystemVlr(FEET), [0.3048] * 3),
        (WktCoordinateSystemVlr(f'COMPD_CS["c",{FEET},VERT_CS["d",UNIT["metre",1]]]'), [0.3048, 0.3048, 1]),
    ],
)
def test_las_in_feet_gives_metres(tmp_path, record, metres):
    cloud = las(POINTS / metres)
    cloud.vlrs.append(record)
    cloud.write(tmp_path / "a.las")
    np.testing.assert_allclose(xyz(read_points(tmp_path / "a.las")), POINTS, atol=0.001)


@pytest.mark.parametrize("kind", ["float32", "float64"])
@pytest.mark.parametrize("width", [3, 4, 5, 6, 8])
@pytest.mark.parametrize("source", ["car", "raw_scan"])
def test_a_bin_of_another_layout_is_refused_until_columns_name_it(tmp_path, request, source, width, kind):
    points = np.abs(request.getfixturevalue(source))  # no negative value gives the layout away
    points = points[: len(points) // 4 * 4]  # nor does the length
    content = np.c_[points, np.random.default_rng(0).random((len(points), width - 3))].astype(kind).tobytes()
    if (width, kind) == (4, "float32"):
        np.testing.assert_array_equal(xyz(written(tmp_path / "a.bin", content)), points)
    else:
        with pytest.raises(FileError, match="--columns"):
            written(tmp_path / "a.bin", content)
    columns = ",".join(f"{name}:{kind}" for name in ["x", "y", "z", *"_" * (width - 3)])
    np.testing.assert_array_equal(xyz(written(tmp_path / "a.bin", content, columns)), points)


def test_columns_name_an_npy_and_the_mixed_types_of_a_bin(tmp_path):
    np.save(tmp_path / "a.npy", np.c_[IDS, POINTS * 1000])
    records = np.rec.fromarrays([IDS, *POINTS.T], formats="<u2,<f4,<f4,<f4")
    for cloud in (
        read_points(tmp_path / "a.npy", ["id", "x_mm", "y_mm", "z_mm"]),
        written(tmp_path / "a.bin", records.tobytes(), "id:uint16,x,y,z"),
    ):
        np.testing.assert_allclose(xyz(cloud), POINTS)
        assert cloud.column("id").tolist() == IDS


def test_a_pickle_is_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}, {}]), allow_pickle=True)
    with pytest.raises(FileError, match="a.npy is not a readable"):
        read_points(tmp_path / "a.npy")


@pytest.mark.parametrize(
    ("name", "columns"),
    [(name, "") for name in ("comment_header.csv", "count_0.pcd", "empty_faces.ply", "point_ids.csv", "version_5.pcd")]
    + [("six_floats.bin", "x,y,z,_,_,_"), ("float64.bin", "x:float64,y:float64,z:float64,intensity:float64")],
)
def test_a_real_car_saved_awkwardly(data, name, columns):
    path = data / "awkward" / name
    clean = np.loadtxt(data / "awkward" / "clean.xyz")
    if columns:
        with pytest.raises(FileError, match="--columns"):
            read_points(path)
    np.testing.assert_allclose(xyz(read_points(path, columns.split(",") if columns else ())), clean, atol=0.01)
