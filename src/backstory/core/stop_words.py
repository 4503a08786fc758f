"""The stop list shared by all lexical rankers. It applies to queries only; documents keep every word."""

from collections.abc import Iterable
from functools import cache

# English function words, and what remains of contractions after tokenization
STOP_WORDS = frozenset(
    """a about an and any are as at be been being but by can could d did do does doing for from had has
    have he her him his how i if in into is it its ll m me my of on or our re s she should so some t than that
    the their them then there these they this those to us ve was we were what when where which who whom whose
    why will with would you your
    also although didn doesn don couldn even ever got instead isn just more never no not only rather someone
    something still thing though wasn way""".split()  # noqa: SIM905
)


def remove_stop_terms(terms: Iterable[str]) -> list[str]:
    """Filter the output of `tokenizer.tokenize`. A query that has only stop words keeps them all."""
    terms = list(terms)
    return [term for term in terms if term not in get_stop_terms()] or terms


@cache
def get_stop_terms() -> frozenset[str]:
    """Return `STOP_WORDS` and their stems."""
    from backstory.core.tokenizer import tokenize

    return STOP_WORDS.union(tokenize(" ".join(STOP_WORDS)))
