"""A bag's scans, as a live node would meet them."""

from collections.abc import Iterator
from contextlib import suppress

from sct_ros.errors import CloudError
from sct_ros.io import transforms
from sct_ros.io.bags import Bag
from sct_ros.io.inputs import INPUTS, Input
from sct_ros.io.intake import Intake
from sct_ros.scan import Scan

_HOUR = 3600 * 10**9  # nanoseconds; longer than anything waits


def input_topic(bag: Bag, named: str) -> tuple[str, Input]:
    """The named topic, or the only one of the first input type that the bag has; and how it is decoded."""
    recorded = {kind for topic, kind in bag.topics.items() if not named or topic.lstrip("/") == named.lstrip("/")}
    source = next((source for source in INPUTS if source.message_type in recorded), INPUTS[0])
    return bag.topic(source.message_type, named, "--topic"), source


def recorded_scans(bag: Bag, named_topic: str, intake: Intake) -> Iterator[Scan | CloudError]:
    """Each input's scan or the reason why it is refused, and after each burst the scan that it makes."""
    topic, source = input_topic(bag, named_topic)
    topics = [topic, *transforms.TOPICS] if intake.uses_transforms else [topic]
    now = 0
    for message in bag.messages(topics):
        # What had stopped waiting before this message came does not see it. A step back ends every wait.
        yield from intake.ready(message.time if message.time > now - transforms.TOLERANCE else now + _HOUR)
        now = message.time
        if message.topic != topic:
            with suppress(CloudError):
                intake.add_transforms(message.cdr(), static=transforms.TOPICS[message.topic])
        else:
            try:
                intake.add_cloud(source.decode(message.cdr()), now)
            except CloudError as error:
                yield error
        yield from intake.ready(now)
    yield from intake.ready(now + _HOUR)
