"""Creating the index, and checking that it is one that this version understands."""

import re
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from backstory.archive.team.client import ClusterClient, ClusterError
from backstory.archive.team.documents import DOCUMENT_FORMAT, MAPPINGS
from backstory.core.errors import BackstoryError

_MIN_OPENSEARCH_VERSION = 3  # before that, BM25 scores had another scale


class _IndexMapping(Struct):
    mappings: dict[str, Any]


def check_index(cluster: ClusterClient) -> int:
    """Return the index's document format, or raise if this version cannot read it."""
    name = cluster.settings.index
    try:
        indexes = msgspec.convert(
            cluster.request("GET", "_mapping"), Annotated[dict[str, _IndexMapping], Meta(min_length=1)]
        )
    except msgspec.ValidationError:
        raise cluster.build_protocol_error() from None
    for index in indexes.values():  # an alias can stand for several
        stored_format = index.mappings.get("_meta", {}).get("backstory_format")
        if not isinstance(stored_format, int):
            raise BackstoryError(f"The index {name} is not Backstory's.", "Connect with another index name.")
        if stored_format > DOCUMENT_FORMAT:
            raise BackstoryError(f"The index {name} was made by a newer Backstory.", "Upgrade Backstory.")
    return int(min(index.mappings["_meta"]["backstory_format"] for index in indexes.values()))


def upgrade_index(cluster: ClusterClient) -> None:
    """Add the current format's fields. Older documents stay searchable until their machine pushes again."""
    if check_index(cluster) < DOCUMENT_FORMAT:
        cluster.request("PUT", "_mapping", {name: MAPPINGS[name] for name in ("_meta", "properties")})


def ensure_index(cluster: ClusterClient, shards: int, replicas: int | None) -> bool:
    """Return True if the index was created. By default it gets one replica once there are two nodes."""
    try:
        check_index(cluster)
        return False
    except ClusterError as error:
        if error.status != 404:
            raise
    version = re.match(r"\d+", str(cluster.request("GET", "/").get("version", {}).get("number")))
    if not version or int(version[0]) < _MIN_OPENSEARCH_VERSION:
        raise BackstoryError(
            f"{cluster.settings.urls[0]} is not OpenSearch {_MIN_OPENSEARCH_VERSION} or later."
        )
    replica_settings = (
        {"auto_expand_replicas": "0-1"} if replicas is None else {"number_of_replicas": replicas}
    )
    try:
        cluster.request(
            "PUT", "", {"settings": {"number_of_shards": shards, **replica_settings}, "mappings": MAPPINGS}
        )
    except ClusterError as error:
        if "resource_already_exists" not in error.cause:  # as when two machines connect at once
            raise
        check_index(cluster)
        return False
    return True
