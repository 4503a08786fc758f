"""Run the product on a small example: a search, a handoff, a stale index entry and the reason for a line.

The commands run in a temporary directory, which is then removed. Your own logs and settings are not read.

Examples:
  backstory demo
"""

from argparse import ArgumentParser, Namespace

from backstory.app.demo.tour import run_demo
from backstory.cli.output import print_json
from backstory.cli.terminal import BOLD, CYAN, Styled, write_line


def configure(parser: ArgumentParser) -> None:
    pass


def run(args: Namespace) -> None:
    result = run_demo()
    if args.json:
        print_json(result)
        return
    write_line("Two agents have worked on a small repository. These commands have just run in it.\n")
    for step in result.steps:
        write_line(Styled(f"$ {step.command}", BOLD), Styled(f"   # {step.caption}", CYAN))
        for line in step.output:
            write_line(f"  {line}")
        write_line()
    write_line(
        "`backstory search WORDS` searches your own history; `backstory install` connects your agents."
    )
