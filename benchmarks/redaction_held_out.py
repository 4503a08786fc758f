"""Count the secrets that survive in model-written cases on which the rules were not tuned.

Do not change a rule because of these cases: replace the cases instead.
"""

import argparse
import base64
import json
import random
import string
import uuid
from collections import defaultdict
from pathlib import Path
from statistics import mean

from harness import print_table

from backstory.core.session_redaction import SessionRedactor

ALPHANUMERIC = string.ascii_letters + string.digits
SAMPLES_PER_CASE = 10
MIN_LEAK_CHARS = 8  # a secret survives if this many consecutive characters of it do


def generate_secret(kind: str, generator: random.Random) -> str:
    match kind:
        case "password":
            word, separator = (
                generator.choice(["Tulip", "Marlin", "Cobalt", "Gravel", "Juniper"]),
                generator.choice("!#-_%"),
            )
            return (
                f"{word}{separator}{''.join(generator.choices(ALPHANUMERIC, k=5))}{generator.randint(10, 99)}"
            )
        case "weak_password":
            word = generator.choice(["sommer", "tigre", "blauwal", "okapi", "mango"])
            return f"{word}{generator.randint(1000, 9999)}{generator.choice(['', '!', 'x'])}"
        case "token":
            return "".join(generator.choices(ALPHANUMERIC, k=24))
        case "hex":
            return "".join(generator.choices("0123456789abcdef", k=40))
        case "base64_bytes":
            return base64.b64encode(generator.randbytes(32)).decode()
        case "base64_password":
            return base64.b64encode(generate_secret("password", generator).encode()).decode()
        case "uuid":
            return str(uuid.UUID(int=generator.getrandbits(128), version=4))
        case "passphrase":
            return "-".join(generator.sample(["correct", "maple", "orbit", "stapler", "violet", "canyon"], 4))
    raise ValueError(f"unknown kind of secret {kind!r}")


def is_leaked(secret: str, case: dict[str, str]) -> bool:
    text = case["text"].replace("«SECRET»", secret)
    [redacted] = SessionRedactor().redact_all([text], [case.get("command", "")])
    starts = range(len(secret) - MIN_LEAK_CHARS + 1)
    return any(secret[start : start + MIN_LEAK_CHARS] in redacted for start in starts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=901)
    generator, leaks_by_category = random.Random(parser.parse_args().seed), defaultdict(list)
    for case in map(
        json.loads, Path(__file__).with_suffix(".jsonl").read_text(encoding="utf-8").splitlines()
    ):
        for _ in range(SAMPLES_PER_CASE):
            leaks_by_category[case["category"]].append(
                is_leaked(generate_secret(case["kind"], generator), case)
            )
    leaks_by_category["All"] = [leak for leaks in leaks_by_category.values() for leak in leaks]
    print_table(
        ["Cases", "Survived"], [(name, f"{mean(leaks):.1%}") for name, leaks in leaks_by_category.items()]
    )


if __name__ == "__main__":
    main()
