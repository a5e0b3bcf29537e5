"""The command line. Exit status: 0 success, 1 a check failed, 2 bad input or set-up."""

import contextlib
import errno
import io
import json
import logging
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

import ntc
from ntc.commands.result import Result
from ntc.errors import NtcError

app = typer.Typer(
    help="Compile trained spiking networks to integer-only C for Cortex-M, and prove the C bit-exact.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Net = Annotated[Path, typer.Argument(help="A net.yaml or a .nir file.")]
DataFile = Annotated[
    Path | None,
    typer.Option("--data", help="Samples (.npz, .npy, .csv, .wav, a folder) in place of those in net.yaml."),
]
EventsFile = Annotated[Path | None, typer.Option("--events", help="For a detector: a table of the true events.")]
Learn = Annotated[
    bool | None,
    typer.Option(
        "--learn/--no-learn",
        help="Carry what is learned from sample to sample, and teach the labels; or freeze all that learns. "
        "[default: if there are labels to teach, or a checkpoint to write]",
        show_default=False,
    ),
]
Switches = Annotated[
    list[str] | None,
    typer.Option("--switch", metavar="CONTROL=VALUE@TICK", help="Such as freeze=on, or adapt_synapses=off@1000."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Junit = Annotated[Path | None, typer.Option("--junit", help="Also write the result as JUnit XML.")]
TARGETS = "A core from `ntc boards`, or host."


def _output(meaning: str) -> typer.models.OptionInfo:
    return typer.Option("--output", "-o", help=meaning)  # type: ignore[no-any-return]


def _report(verb: Callable[[], Result], as_json: bool) -> None:
    try:
        result = verb()
    except (NtcError, OSError, MemoryError) as error:
        message = _message(error)
        print(f"error: {message}", file=sys.stderr)
        if as_json:
            _print(json.dumps({"ok": False, "error": message}))
        raise typer.Exit(2) from None
    _print(json.dumps({"ok": result.ok, **result.facts}) if as_json else str(result))
    if as_json and not result.ok:
        print(result, file=sys.stderr)
    raise typer.Exit(0 if result.ok else 1)


def _message(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, OSError) and error.errno == errno.ENOSPC:  # an output would be named
        return f"{error.strerror}; make room in the temporary folder (TMPDIR) and in ntc's cache (~/.cache/ntc)"
    if isinstance(error, MemoryError):
        return f"there is not enough memory{f' ({error})' if str(error) else ''}; give fewer or shorter samples"
    return str(error)


def _print(text: str) -> None:
    try:
        print(text, flush=True)
    except BrokenPipeError:
        raise  # Typer ends quietly
    except OSError as error:
        print(f"error: standard output: {error.strerror}", file=sys.stderr)
        with contextlib.suppress(OSError):
            sys.stdout.close()  # or Python would try again as it exits
        raise typer.Exit(2) from None


def _print_version(asked: bool) -> None:
    if asked:
        import importlib.metadata  # it is slow, and `--help` does not need it

        print(f"ntc {importlib.metadata.version('ntc')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


@app.command()
def init(
    model: Annotated[Path, typer.Argument(help="A .nir file.")],
    data: Annotated[
        Path | None, typer.Option(help="Samples (.npz, .npy, .csv), best with the framework's outputs.")
    ] = None,
    framework: Annotated[
        str | None, typer.Option(help="snntorch, norse, sinabs, rockpool, spikingjelly, spyx, lava, or nir.")
    ] = None,
    dt: Annotated[float | None, typer.Option(help="The step used in training, in seconds.")] = None,
    weights: Annotated[int, typer.Option(help="Bits per weight: 4, 8, 16 or 32.")] = 16,
    state: Annotated[int, typer.Option(help="Bits per state variable: 16 or 32.")] = 32,
    time_first: Annotated[bool | None, typer.Option(help="Whether the arrays are [steps, samples, ...].")] = None,
    bin: Annotated[float | None, typer.Option(help="For events: a step's length, in their units of time.")] = None,
    sensor: Annotated[tuple[int, int, int] | None, typer.Option(help="For events: width, height, polarities.")] = None,
    output: Annotated[Path, _output("The file to write.")] = Path("net.yaml"),
    as_json: Json = False,
) -> None:
    """Find a NIR model's conventions and write its net.yaml."""
    _report(
        lambda: ntc.init(
            model,
            data=data,
            framework=framework,
            dt=dt,
            weights=weights,
            state=state,
            time_first=time_first,
            bin=bin,
            sensor=sensor,
            output=output,
        ),
        as_json,
    )


@app.command()
def compile(
    net: Net,
    target: Annotated[str | None, typer.Option(help=f"{TARGETS} [default: the board's, or cortex-m4]")] = None,
    board: Annotated[str | None, typer.Option(help="A name from `ntc boards`, or a board's .toml file.")] = None,
    clock: Annotated[float | None, typer.Option(help="Run the board at so many MHz. [default: its fastest]")] = None,
    copy_to_ram: Annotated[
        int | None,
        typer.Option(help="Copy parameters to RAM until the model takes so many bytes. [default: the board's]"),
    ] = None,
    profile: Annotated[bool, typer.Option("--profile", help="Make the firmware count each layer's cycles.")] = False,
    compiler: Annotated[
        str | None, typer.Option(help="bundled or gcc. [default: gcc for a real board, if it is installed]")
    ] = None,
    optimize: Annotated[str, typer.Option(help="speed, or size to trade unrolling for flash.")] = "speed",
    data: DataFile = None,
    output: Annotated[Path, _output("The build folder.")] = Path("build"),
    as_json: Json = False,
) -> None:
    """Write the C library and the test firmware."""
    _report(
        lambda: ntc.compile(
            net,
            target=target,
            board=board,
            clock=clock,
            copy_to_ram=copy_to_ram,
            profile=profile,
            compiler=compiler,
            optimize=optimize,
            data=data,
            output=output,
        ),
        as_json,
    )


@app.command()
def certify(
    net: Net,
    data: DataFile = None,
    reference: Annotated[str, typer.Option(help="The framework's arithmetic: float32 or float64.")] = "float32",
    samples: Annotated[int | None, typer.Option(help="Use only the first so many.")] = None,
    snapped: Annotated[Path | None, typer.Option(help="Also write the quantised model as this NIR file.")] = None,
    as_json: Json = False,
) -> None:
    """Prove that the integer network keeps the spikes or the class, or decline."""
    _report(lambda: ntc.certify(net, data=data, reference=reference, samples=samples, snapped=snapped), as_json)


@app.command()
def tune(
    net: Net,
    keep: Annotated[str, typer.Option(help="spikes or class.")] = "class",
    data: DataFile = None,
    share: Annotated[float | None, typer.Option(help="The share of samples that must keep it, 0 to 1.")] = None,
    board: Annotated[str | None, typer.Option(help="A board that the model must fit.")] = None,
    max_flash: Annotated[int | None, typer.Option(help="The model's budget, in bytes.")] = None,
    max_cycles: Annotated[int | None, typer.Option(help="The budget of estimated cycles a step.")] = None,
    output: Annotated[Path, _output("The file to write.")] = Path("tuned.yaml"),
    as_json: Json = False,
) -> None:
    """Find the cheapest widths that keep the spikes or the class, or the best that fit a board or a budget."""
    budgets = {"max_flash": max_flash, "max_cycles": max_cycles}
    _report(lambda: ntc.tune(net, keep=keep, data=data, share=share, board=board, output=output, **budgets), as_json)


@app.command()
def run(
    net: Net,
    data: DataFile = None,
    engine: Annotated[str, typer.Option(help="float, int or c.")] = "int",
    output: Annotated[Path, _output("The .npz file to write.")] = Path("out.npz"),
    learn: Learn = None,
    load: Annotated[Path | None, typer.Option(help="Start from this checkpoint.")] = None,
    save: Annotated[Path | None, typer.Option(help="Write what was learned to this checkpoint.")] = None,
    switches: Switches = None,
    as_json: Json = False,
) -> None:
    """Run samples through one engine and save the outputs."""
    options: dict[str, Any] = {"learn": learn, "load": load, "save": save, "switches": switches or ()}
    _report(lambda: ntc.run(net, data=data, engine=engine, output=output, **options), as_json)


@app.command()
def check(
    net: Annotated[Path, typer.Argument(help="A net.yaml, a .nir file or a build folder.")],
    data: DataFile = None,
    events: EventsFile = None,
    target: Annotated[str | None, typer.Option(help=f"{TARGETS} [default: cortex-m4]")] = None,
    junit: Junit = None,
    as_json: Json = False,
) -> None:
    """Check each link from the framework to the target's C."""
    _report(lambda: ntc.check(net, data=data, events=events, target=target, junit=junit), as_json)


@app.command()
def hil(
    port: Annotated[
        str, typer.Option(help="A serial device, sim://CORE, sim://BOARD, qemu://BOARD, or a pyserial URL.")
    ],
    net: Annotated[
        Path | None,
        typer.Argument(help="A net.yaml, a .nir file or a build folder. [default: the last build]"),
    ] = None,
    data: DataFile = None,
    samples: Annotated[int | None, typer.Option(help="Use only the first so many; 0 to only push or pull.")] = None,
    flash: Annotated[bool, typer.Option("--flash", help="Upload the firmware first.")] = False,
    max_cycles: Annotated[int | None, typer.Option(help="Fail if a step takes more cycles.")] = None,
    max_ram: Annotated[int | None, typer.Option(help="Fail if state and stack take more bytes.")] = None,
    junit: Junit = None,
    learn: Learn = None,
    push: Annotated[Path | None, typer.Option(help="Load this checkpoint into the board first.")] = None,
    pull: Annotated[Path | None, typer.Option(help="Then write what the board has learned to this file.")] = None,
    switches: Switches = None,
    as_json: Json = False,
) -> None:
    """Run on a board, compare every step, and measure the cost."""
    options: dict[str, Any] = {"max_cycles": max_cycles, "max_ram": max_ram, "learn": learn, "push": push, "pull": pull}
    options["switches"] = switches or ()
    _report(lambda: ntc.hil(net, port=port, data=data, samples=samples, flash=flash, junit=junit, **options), as_json)


@app.command()
def loop(
    net: Annotated[Path, typer.Argument(help="A net.yaml or a .nir file; with --port, also a build folder.")],
    world: Annotated[str, typer.Option(help="A built-in world such as tracking or pong, or FILE.py:CLASS.")],
    networks: Annotated[int, typer.Option(help="Network k has k added to each layer's seed.")] = 1,
    trials: Annotated[int, typer.Option(help="For each network, each from its initial state.")] = 1,
    engine: Annotated[str | None, typer.Option(help="float, int or c. [default: c]")] = None,
    port: Annotated[str | None, typer.Option(help="Run on this board, and compare every tick.")] = None,
    flash: Annotated[bool, typer.Option("--flash", help="Upload the firmware first.")] = False,
    ticks: Annotated[int | None, typer.Option(help="The length of a trial. [default: the world's]")] = None,
    seed: Annotated[int, typer.Option(help="Of the worlds.")] = 0,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="For the world's constructor.")
    ] = None,
    switches: Switches = None,
    load: Annotated[Path | None, typer.Option(help="Start each trial from this checkpoint.")] = None,
    save: Annotated[Path | None, typer.Option(help="Write what the trial learned to this checkpoint.")] = None,
    record: Annotated[Path | None, typer.Option(help="Write every tick to this .npz file.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Plot every tick in this .png or .svg file.")] = None,
    animate: Annotated[Path | None, typer.Option(help="Show the first trial in this .gif file.")] = None,
    as_json: Json = False,
) -> None:
    """Let a model act in a simulated world."""
    options: dict[str, Any] = {"networks": networks, "trials": trials, "engine": engine, "port": port, "flash": flash}
    options |= {"ticks": ticks, "seed": seed, "options": settings or (), "switches": switches or ()}
    options |= {"load": load, "save": save, "record": record, "plot": plot, "animate": animate}
    _report(lambda: ntc.loop(net, world=world, **options), as_json)


@app.command()
def report(
    net: Annotated[Path, typer.Argument(help="A net.yaml, a .nir file or a build folder.")],
    data: DataFile = None,
    events: EventsFile = None,
    port: Annotated[str | None, typer.Option(help="As for `ntc hil`. [default: the target's virtual board]")] = None,
    samples: Annotated[
        int | None, typer.Option(help="Use the first so many, on the board too. [default: what takes about a minute]")
    ] = None,
    output: Annotated[Path, _output("The HTML file to write.")] = Path("report.html"),
    as_json: Json = False,
) -> None:
    """Check, certify and measure a model, and write it all up as one HTML page."""
    _report(lambda: ntc.report(net, data=data, events=events, port=port, samples=samples, output=output), as_json)


@app.command()
def flash(
    build: Annotated[Path | None, typer.Argument(help="A build folder. [default: the last build]")] = None,
    upload_port: Annotated[
        str | None, typer.Option("--upload-port", "--port", help="The board's USB drive or port, if it is not found.")
    ] = None,
    vendor: Annotated[bool, typer.Option("--vendor", help="Use the vendor's platform, which is a download.")] = False,
    as_json: Json = False,
) -> None:
    """Build a compiled project with PlatformIO, and upload it to its board."""
    _report(lambda: ntc.flash(build, upload_port=upload_port, vendor=vendor), as_json)


@app.command()
def boards(
    own: Annotated[list[str] | None, typer.Argument(help="Board files to check and show instead.")] = None,
    as_json: Json = False,
) -> None:
    """List the boards and targets, and how far each has been tested."""
    _report(lambda: ntc.boards(*own or []), as_json)


@app.command()
def example(
    folder: Annotated[Path | None, typer.Argument(help="Where to put it. [default: its name]")] = None,
    name: Annotated[
        str | None, typer.Option(help="Such as continual, identify or pong. [default: the folder's name, or vowels]")
    ] = None,
    as_json: Json = False,
) -> None:
    """Copy an example model and its data to a folder."""
    _report(lambda: ntc.example(folder, name=name), as_json)


@app.command()
def schema(
    output: Annotated[Path, _output("The file to write.")] = Path("net.schema.json"), as_json: Json = False
) -> None:
    """Write the JSON Schema of net.yaml, for an editor."""
    _report(lambda: ntc.schema(output=output), as_json)


def main() -> None:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that QEMU and PlatformIO end too
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as for stderr: a file's name need not be text
    logging.basicConfig(format="note: %(message)s")
    app(prog_name="ntc")
