import signal
import sys


def start() -> None:
    """Typer ends quietly on Ctrl-C, but only once it has been imported and has read the commands."""
    try:
        from ntc.cli import main

        main()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


if __name__ == "__main__":
    start()
