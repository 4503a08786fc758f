"""Print command results: data goes to stdout and everything else to stderr."""

from argparse import Namespace
from collections.abc import Callable, Container, Iterable, Sequence

import msgspec

from backstory.cli.terminal import write_json, write_line


def print_result[T](args: Namespace, result: T, render: Callable[[T], str | Iterable[str]]) -> None:
    """Print a typed result: as JSON under `--json`, else as the text or lines that `render` gives."""
    if args.json:
        print_json(result)
        return
    rendered = render(result)
    for line in [rendered] if isinstance(rendered, str) else rendered:
        write_line(line)


def print_json(result: object) -> None:
    write_json(msgspec.json.format(msgspec.json.encode(result, enc_hook=str), indent=2).decode())


def print_note(args: Namespace, message: str) -> None:
    if not args.quiet:
        write_line(message, stderr=True)


def format_columns(rows: Sequence[Sequence[str]], right_aligned: Container[int] = ()) -> list[str]:
    """Align `rows` as a table. `right_aligned` holds column indexes."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]

    def pad_cell(index: int, cell: str) -> str:
        return cell.rjust(widths[index]) if index in right_aligned else cell.ljust(widths[index])

    return ["  ".join(pad_cell(index, cell) for index, cell in enumerate(row)).rstrip() for row in rows]
