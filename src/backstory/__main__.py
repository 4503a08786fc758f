import gc

from backstory.cli.main import main


def run() -> int:
    """The console entry point. Garbage collection is deferred: it took a tenth of a typical run."""
    gc.set_threshold(100_000)
    exit_code = main()
    gc.freeze()
    return exit_code


if __name__ == "__main__":
    raise SystemExit(run())
