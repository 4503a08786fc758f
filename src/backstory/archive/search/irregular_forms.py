"""Irregular English forms that the stemmer does not conflate, such as "broke" and "break"."""

_FAMILIES = """
    begin began begun, bind bound, break broke broken, bring brought, build built, catch caught,
    child children, choose chose chosen, draw drew drawn, fall fell fallen, find found,
    forget forgot forgotten, freeze froze frozen, get got gotten, give gave given, go went gone,
    grow grew grown, hang hung, hide hid hidden, hold held, index indices, keep kept, leave left, lose lost,
    make made, matrix matrices, mean meant, override overrode overridden, overwrite overwrote overwritten,
    rebuild rebuilt, rerun reran, rewrite rewrote rewritten, run ran, send sent, sleep slept, spend spent,
    stick stuck, take took taken, throw threw thrown, undo undid undone, vertex vertices, write wrote written
"""
_FAMILY_BY_WORD = {word: family for family in map(str.split, _FAMILIES.split(",")) for word in family}


def get_irregular_forms(word: str, stem: str) -> list[str]:
    return [
        form
        for form in _FAMILY_BY_WORD.get(word) or _FAMILY_BY_WORD.get(stem, [])
        if form not in (word, stem)
    ]
