"""Fast DDS, made fit for point clouds: its profile, the socket buffer that this needs, and its shared memory."""

import fcntl
import os
import re
import socket
from contextlib import suppress
from pathlib import Path

LEAST_SOCKET_BUFFER = 4 << 20  # bytes; Linux's stock limit is 208 KB

_PROFILE_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE"
_PROFILE_VARIABLE_SINCE_3 = "FASTDDS_DEFAULT_PROFILES_FILE"  # Kilted has Fast DDS 3
_SHARED_MEMORY = Path("/dev/shm")
_SEGMENT_LOCK = re.compile(r"(fast(?:rtps|dds)_[0-9a-f]{16})_el")


def apply_profile() -> None:
    """Give Fast DDS room for large clouds, unless the user has configured it. Call it before `rclpy.init`.

    The profile takes input through a socket. Where Linux keeps that socket's buffer small, Fast DDS's own defaults
    lose fewer clouds, so they stay.
    """
    if _configured_by_user() or socket_buffer_warning():
        return
    name = "fastdds_localhost.xml" if _localhost_only() else "fastdds.xml"
    prefixes = os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)
    since_3 = any(Path(prefix, "share", "fastdds").is_dir() for prefix in prefixes)
    os.environ[_PROFILE_VARIABLE_SINCE_3 if since_3 else _PROFILE_VARIABLE] = str(Path(__file__).with_name(name))


def socket_buffer_warning() -> str:
    """What to tell the user if Linux keeps sockets' buffers too small for large clouds; else nothing."""
    limit = _socket_buffer_limit()
    if limit >= LEAST_SOCKET_BUFFER:
        return ""
    return (
        f"Linux limits a socket's buffer to {limit >> 10} KB, so best-effort clouds over 500 KB may be lost. "
        "Run: sudo sysctl -w net.core.rmem_max=33554432"
    )


def remove_dead_segments() -> None:
    """Free the shared memory that crashed processes left, as `fastdds shm clean` does.

    Fast DDS locks a file beside each segment for as long as the segment's owner lives.
    """
    for lock in _SHARED_MEMORY.glob("fast*_el"):
        match = _SEGMENT_LOCK.fullmatch(lock.name)
        if not match:
            continue
        with suppress(OSError), lock.open("rb") as file:  # it is in use, another user's, or gone
            segment = lock.with_name(match[1])
            if segment.stat().st_uid == os.getuid():
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                segment.unlink()
                lock.unlink()


def _socket_buffer_limit() -> int:
    """Bytes, asked of a socket, since a container may hide the setting. Linux reports twice what it grants."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, LEAST_SOCKET_BUFFER)
        return probe.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) // 2


def _configured_by_user() -> bool:
    variables = (_PROFILE_VARIABLE, _PROFILE_VARIABLE_SINCE_3, "FASTDDS_BUILTIN_TRANSPORTS")
    files = (Path("DEFAULT_FASTRTPS_PROFILES.xml"), Path("DEFAULT_FASTDDS_PROFILES.xml"))
    return any(os.environ.get(name) for name in variables) or any(path.exists() for path in files)


def _localhost_only() -> bool:
    if os.environ.get("ROS_LOCALHOST_ONLY") == "1":  # Humble's setting
        return True
    return os.environ.get("ROS_AUTOMATIC_DISCOVERY_RANGE") == "LOCALHOST" and not os.environ.get("ROS_STATIC_PEERS")
