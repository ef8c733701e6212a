"""Point files, read as clouds. Each format has a module in `formats/` and an entry in `READERS`."""

from collections.abc import Callable, Sequence
from pathlib import Path

from sct_ros.errors import FileError
from sct_ros.io import wire
from sct_ros.io.cloud import MAX_POINTS, Cloud, check_count
from sct_ros.io.formats.arrays import read_bin, read_npy
from sct_ros.io.formats.columns import Columns, check_names, standard_fields
from sct_ros.io.formats.las import read_las
from sct_ros.io.formats.pcd import read_pcd
from sct_ros.io.formats.ply import read_ply
from sct_ros.io.formats.text import read_text
from sct_ros.storage import reading

MAX_BYTES = 256 * MAX_POINTS

# By file ending. A reader takes the path and the user's names for the columns, and raises ValueError with the cause.
READERS: dict[str, Callable[[Path, Sequence[str]], Columns]] = {
    ".pcd": lambda path, _: read_pcd(path),
    ".ply": lambda path, _: read_ply(path),
    ".las": lambda path, _: read_las(path),
    ".laz": lambda path, _: read_las(path),
    ".bin": read_bin,
    ".npy": read_npy,
} | dict.fromkeys((".csv", ".tsv", ".txt", ".xyz", ".asc", ".pts"), read_text)


def read_points(path: Path, columns: Sequence[str] = ()) -> Cloud:
    """Read a point file of any format in `READERS`.

    Args:
        path: the file. Its ending gives the format.
        columns: the name of each column of a text, `.npy` or `.bin` file, in place of any that the file has. `_`
            skips a column, `x_mm` gives a unit, and `x:float64` gives the type in a `.bin` file. PCD, PLY and LAS
            files keep their own names.

    Returns:
        A cloud whose fields have lower-case names and shape (points,), with x, y and z in metres.

    Raises:
        FileError: the file is missing or damaged, or could be read in two ways.

    Example:
        cloud = read_points(Path("scan.bin"), ["x", "y", "z", "intensity", "_", "ring"])
    """
    if path.is_dir() or (path.exists() and path.suffix.lower() not in READERS):
        raise FileError(f"{path} is not a point file ({', '.join(READERS)}). For a bag, use sct eval.")
    if columns:
        check_names(columns)
    with reading(path, "point file"):
        size = path.stat().st_size
        if size == 0:
            raise ValueError("it is empty")
        if size > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES:,} bytes")
        fields = standard_fields(READERS[path.suffix.lower()](path, columns))
        count = len(fields["x"])
        check_count(count)
    return Cloud(wire.header(0, ""), count, fields)
