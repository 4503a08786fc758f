"""Build vectors, so that search also finds by meaning. It needs the `semantic` extra.

The first run downloads the model. Later runs embed only what is new, and a stopped run carries on.

Examples:
  backstory embed
  backstory embed --model ~/models/my-onnx-model
"""

from argparse import ArgumentParser, Namespace

from backstory.cli.archive_options import add_sync_option, open_archive
from backstory.cli.output import print_result
from backstory.core.text import format_count


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--model", metavar="NAME|DIR", help="an ONNX model on Hugging Face, or its folder")
    add_sync_option(parser)


def run(args: Namespace) -> None:
    with open_archive(args) as archive:
        report = archive.embed(args.model)
    texts, chunks = format_count(report.embedded, "text"), format_count(report.chunks, "chunk")
    summary = f"{texts} of {chunks} in {report.seconds:.1f} s"
    print_result(
        args,
        report,
        lambda _: f"Embedded {summary}. {report.model} now has {format_count(report.vectors, 'vector')}.",
    )
