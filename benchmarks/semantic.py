"""Embedding speed, and a semantic query beside a bare NumPy product over the same vectors."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import GENERATOR, format_duration, measure_seconds, print_table, run_command, use_scratch_home

from backstory import Archive
from backstory.archive.indexing.vector_file import VectorFile
from backstory.embedding import LocalEmbedder

QUESTIONS = ["why does the socket time out", "how are headers parsed", "reading a file in binary mode"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mb", type=int, default=10, help="of logs to embed")
    parser.add_argument("--vectors", type=int, default=200_000, help="to search")
    options = parser.parse_args()
    embedder = LocalEmbedder()
    models = os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface"))
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch) / "home"
        use_scratch_home(home)
        os.environ["HF_HOME"] = models
        run_command([sys.executable, GENERATOR, home, "--mb", options.mb, "--seed", 7])
        report, archive = Archive().embed(), Archive(sync=False)
        # Embedding that many would take an hour, so real vectors are repeated, with noise.
        file = VectorFile.open(archive.root)
        rows, noise = list(file.iter_rows()), np.random.default_rng(1)
        while (missing := options.vectors - file.count_rows()) > 0:
            offset = noise.normal(0, 0.02, file.header.dimensions).astype("<f4")
            file.append_rows(
                [(row, (np.frombuffer(data, "<f4") + offset).tobytes()) for row, data in rows[:missing]]
            )
        matrix = np.array([np.frombuffer(data, "<f4") for _, data in file.iter_rows()])
        product_seconds = measure_seconds(
            lambda: [matrix @ embedder.embed([question])[0] for question in QUESTIONS], 15
        )
        table_rows = [
            (
                "Embedding",
                f"{report.embedded / report.seconds:.0f} texts a second",
                f"{report.seconds / options.mb:.1f} s per MB of logs",
            )
        ]
        table_rows.append(
            (
                f"Bare product over {len(matrix):,} vectors, and embedding the query",
                format_duration(product_seconds / 3),
                "",
            )
        )
        for name, filters in (("Search", {}), ("Search in one project", {"project": "shop"})):
            search_seconds = measure_seconds(
                lambda filters=filters: [
                    archive.search(question, semantic=True, **filters) for question in QUESTIONS
                ],
                15,
            )
            table_rows.append(
                (
                    name,
                    format_duration(search_seconds / 3),
                    f"{search_seconds / product_seconds:.1f}× the bare product",
                )
            )
    print_table(("Work", "Time", ""), table_rows)


if __name__ == "__main__":
    main()
