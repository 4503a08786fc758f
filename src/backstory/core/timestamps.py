"""The timestamp format of stored records and logs."""

import time
from typing import Annotated

from msgspec import Meta

TIMESTAMP_PATTERN = r"^\d{4}-"  # any other text would sort as the newest
Timestamp = Annotated[str, Meta(pattern=TIMESTAMP_PATTERN)]


def format_timestamp(epoch_seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(epoch_seconds))
