"""Check the redactor against gitleaks' rules, with values generated from each rule's regular expression.

Pass config/gitleaks.toml from https://github.com/gitleaks/gitleaks.
"""

import argparse
import random
import re
import string
import sys
import tomllib
import warnings
from pathlib import Path
from re import _parser as regex_parser  # the standard library has no public syntax tree

from harness import print_table

from backstory.core.redaction import redact

sys.path.insert(0, str(Path(__file__).parent.parent))
from tests.core.secret_templates import SecretSample

SAMPLES_PER_RULE = 10
NAME_PREFIX = r"[\w.-]{0,50}?"  # marks a rule that requires a vendor's name before the value
CATEGORIES = {"DIGIT": string.digits, "WORD": string.ascii_letters + string.digits + "_", "SPACE": " "}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rules_file", type=Path)
    rules = tomllib.loads(parser.parse_args().rules_file.read_text("utf-8"))["rules"]
    results: dict[str, dict[str, bool]] = {"Format alone": {}, "Assigned to VENDOR_KEY": {}}
    for rule in rules:
        if "regex" in rule and "path" not in rule:
            samples = [generate_sample(rule, random.Random(seed)) for seed in range(SAMPLES_PER_RULE)]
            leak_count = sum(sample.is_leaked_in(redact(sample.text)) for sample in samples)
            group = "Assigned to VENDOR_KEY" if NAME_PREFIX in rule["regex"] else "Format alone"
            results[group][rule["id"]] = leak_count <= SAMPLES_PER_RULE // 10
    rows = [
        [group, len(caught), sum(caught.values()), " ".join(name for name in caught if not caught[name])]
        for group, caught in results.items()
    ]
    print_table(["Rules", "Count", "Caught in 9 of 10 samples", "Missed"], rows)


def generate_sample(rule: dict, rng: random.Random) -> SecretSample:
    pattern = re.sub(r"\(\?i\)", "", rule["regex"]).replace("[:alnum:]", "A-Za-z0-9").replace(r"\z", "$")
    groups: dict[int, str] = {}
    with warnings.catch_warnings(action="ignore"):
        text = generate_text(regex_parser.parse(pattern), rng, groups, "(?i)" in rule["regex"][:4])
    secret = groups.get(rule.get("secretGroup", 1), "")
    secret = secret if len(secret) >= 8 else text.strip()
    if NAME_PREFIX in pattern:
        return SecretSample(rule["id"], "", f'{rule["id"].partition("-")[0].upper()}_KEY="', secret, '"')
    before, _, after = text.partition(secret)
    return SecretSample(rule["id"], "", f"Try {before}", secret, f"{after} now")


def generate_text(nodes: list, rng: random.Random, groups: dict[int, str], ignores_case: bool) -> str:
    parts = []
    for operator, argument in nodes:
        match operator.name:
            case "LITERAL":
                parts.append(chr(argument))
            case "ANY" | "NOT_LITERAL":
                parts.append(rng.choice(string.ascii_letters))
            case "IN":
                character = rng.choice(expand_character_class(argument))
                parts.append(rng.choice([character, character.upper()]) if ignores_case else character)
            case "BRANCH":
                parts.append(generate_text(rng.choice(argument[1]), rng, groups, ignores_case))
            case "SUBPATTERN":
                groups[argument[0]] = generate_text(argument[3], rng, groups, ignores_case)
                parts.append(groups[argument[0]])
            case "MAX_REPEAT" | "MIN_REPEAT":
                count = rng.randint(argument[0], min(argument[1], argument[0] + 8))
                parts += (generate_text(argument[2], rng, groups, ignores_case) for _ in range(count))
    return "".join(parts)


def expand_character_class(items: list) -> str:
    characters = ""
    for operator, argument in items:
        match operator.name:
            case "NEGATE":
                return string.ascii_letters + string.digits
            case "LITERAL":
                characters += chr(argument)
            case "RANGE":
                characters += "".join(map(chr, range(argument[0], argument[1] + 1)))
            case "CATEGORY":
                characters += CATEGORIES.get(argument.name.removeprefix("CATEGORY_"), string.ascii_letters)
    return characters


if __name__ == "__main__":
    main()
