"""A bag's clouds, as a live node would meet them."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from sct_ros.errors import CloudError
from sct_ros.io.bags import Bag, Message
from sct_ros.io.cloud import Cloud, decode_cloud
from sct_ros.io.transforms import TOLERANCE, TOPICS, Transforms


def clouds(bag: Bag, topic: str, transforms: Transforms | None) -> Iterator[tuple[int, Callable[[], Cloud]]]:
    """When each cloud was recorded, and a call that decodes it or raises `CloudError`.

    A recorder may store a transform just after its cloud, so `transforms` is fed a little ahead.
    """
    held: deque[Message] = deque()
    for message in bag.messages([topic, *TOPICS] if transforms else [topic]):
        if message.topic == topic:
            held.append(message)
        elif transforms:
            with suppress(CloudError):
                transforms.add(message.cdr(), TOPICS[message.topic])
        while held and (not transforms or len(held) > 50 or abs(message.time - held[0].time) > TOLERANCE * 1e9):
            yield held[0].time, partial(_decode, held.popleft())
    for message in held:
        yield message.time, partial(_decode, message)


def _decode(message: Message) -> Cloud:
    return decode_cloud(message.cdr())
