"""Grade an agent's recall of the overview. The grade is informational."""

from pathlib import Path

from msgspec import Struct

from backstory.index.authoring.requests import Attestation, ChallengeAnswer, DeliveryConfirmation
from backstory.index.formats.entry import CODE_PREFIX, parse_entry, to_object_ref
from backstory.index.retrieval.full_overview import build_challenge, get_overview_body
from backstory.index.storage.loader import load_index

_MIN_CORRECT_RATIO = 0.8
_MIN_COVERAGE_PERCENT = 95
_MIN_SIMILARITY = 0.6


class AttestationGrade(Struct, omit_defaults=True):
    grade: str
    correct: int
    asked: int
    wrong_ordinals: list[int]
    same_index: bool
    delivery_confirmed: bool | None = None


def grade_attestation(
    root: Path, scope: str, attestation: Attestation | None, confirmation: DeliveryConfirmation | None
) -> AttestationGrade:
    index = load_index(root)
    body = get_overview_body(index, scope)
    is_delivered = None
    if confirmation:
        is_delivered = confirmation.body_sha256 == body.sha256 and confirmation.end_marker_observed
    if attestation is None:
        return AttestationGrade("not_attested", 0, 0, [], True, is_delivered)
    challenge, entries = build_challenge(body), list(body.keys.items())
    answers = {answer.ordinal: answer for answer in attestation.challenge_answers}
    wrong_ordinals, misnamed_count = [], 0
    for ordinal in challenge.ordinals:
        line_index, key = entries[ordinal - 1]
        answer, entry = answers.get(ordinal, ChallengeAnswer(ordinal)), parse_entry(body.lines[line_index])
        has_correct_name = to_object_ref(answer.object_identity.removeprefix(CODE_PREFIX)) == to_object_ref(
            key
        )
        misnamed_count += not has_correct_name
        if not (
            has_correct_name
            and entry
            and answer.tag.strip("[]") == entry.tag
            and _is_similar(answer.core_f, entry.function)
        ):
            wrong_ordinals.append(ordinal)
    correct_count = len(challenge.ordinals) - len(wrong_ordinals)
    is_same_index = attestation.index_sha256 in ("", index.identity) and attestation.challenge_digest in (
        "",
        challenge.challenge_digest,
    )
    is_complete = (
        attestation.coverage_percent >= _MIN_COVERAGE_PERCENT and not attestation.truncation_detected
    )
    passed = (
        correct_count >= _MIN_CORRECT_RATIO * len(challenge.ordinals) and misnamed_count <= 1 and is_complete
    )
    grade = "pass" if is_same_index and passed else "partial" if is_same_index and correct_count else "fail"
    return AttestationGrade(
        grade, correct_count, len(challenge.ordinals), wrong_ordinals, is_same_index, is_delivered
    )


def _is_similar(first_text: str, second_text: str) -> bool:
    from backstory.core.tokenizer import get_analyzer, separate_unspaced_characters

    first_words, second_words = (
        set(get_analyzer(stem=False).analyze(separate_unspaced_characters(text.removeprefix("F:"))))
        for text in (first_text, second_text)
    )
    return len(first_words & second_words) >= _MIN_SIMILARITY * len(first_words | second_words)
