"""The request types that an agent submits."""

from typing import Literal

from msgspec import Struct

MaintenanceIntent = Literal["build", "cognition_optimization"]


class EntryProposal(Struct, kw_only=True):
    """A new line, or `confirm` for the stored one. The hash proves which version of the source was read."""

    path: str = ""
    object_ref: str = ""
    new_entry: str = ""
    confirm: bool = False
    source_sha256: str = ""
    candidate_id: str = ""


class RootOverview(Struct):
    """New text for the manifest's project and invariants lines. An empty one is left as it is."""

    project: str = ""
    invariants: str = ""


class ChallengeAnswer(Struct):
    ordinal: int
    object_identity: str = ""
    tag: str = ""
    core_f: str = ""


class Attestation(Struct):
    index_sha256: str = ""
    challenge_digest: str = ""
    coverage_percent: float = 0
    truncation_detected: bool = False
    challenge_answers: list[ChallengeAnswer] = []


class DeliveryConfirmation(Struct):
    body_sha256: str = ""
    end_marker_observed: bool = False
