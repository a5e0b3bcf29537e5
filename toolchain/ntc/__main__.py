import gc
import signal
import sys


def start() -> None:
    """Typer ends quietly on Ctrl-C, but only once it has been imported and has read the commands."""
    gc.set_threshold(20_000)  # by default an eighth of a command goes on collecting objects that all stay
    try:
        from ntc.cli import main

        main()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


if __name__ == "__main__":
    start()
