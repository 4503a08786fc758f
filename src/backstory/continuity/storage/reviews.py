"""Confirmations and retractions. They are rows of a log, so they merge like the records they refer to."""

from collections.abc import Iterable, Set
from typing import Literal

from msgspec import Struct

from backstory.continuity.storage.encoding import hash_value
from backstory.core.timestamps import Timestamp

ReviewAction = Literal["confirmed", "retracted"]


class Review(Struct, kw_only=True, omit_defaults=True):
    id: str = ""
    timestamp: Timestamp = ""
    counter: int = 0  # Lamport counter: one more than the highest that the writer had seen
    action: str = ""
    record_ids: list[str] = []
    record_timestamps: list[str] = []  # lets a reader skip hashing the rows that have no id
    undoes: list[str] = []  # ids of the retractions that a confirmation's writer had seen
    text_hash: str = ""  # identifies copies of the record's text in other records
    file_hashes: tuple[str, ...] = ()
    author: str = ""
    author_agent: str = ""
    author_session: str = ""


class ReviewIndex:
    """The review that applies to each record. A retraction stands until a confirmation names it."""

    def __init__(self, reviews: Iterable[Review]) -> None:
        ordered = sorted(reviews, key=lambda review: (review.counter, review.id))
        undone_ids = {review_id for review in ordered for review_id in review.undoes}
        self._retractions = [
            review for review in ordered if review.action == "retracted" and review.id not in undone_ids
        ]
        confirmations = [review for review in ordered if review.action == "confirmed"]
        self.next_counter = ordered[-1].counter + 1 if ordered else 1
        self.by_record_id = {
            record_id: review
            for review in confirmations + self._retractions
            for record_id in review.record_ids
        }
        self.record_timestamps = {timestamp for review in ordered for timestamp in review.record_timestamps}
        self.retracted_ids = {record_id for review in self._retractions for record_id in review.record_ids}
        self._retracted_text_hashes = {review.text_hash for review in self._retractions}

    def find_retraction_ids(self, record_ids: Set[str]) -> list[str]:
        return sorted(
            {review.id for review in self._retractions if not record_ids.isdisjoint(review.record_ids)}
        )

    def is_retracted_text(self, text: str) -> bool:
        return bool(text and self.retracted_ids) and hash_value(text) in self._retracted_text_hashes
