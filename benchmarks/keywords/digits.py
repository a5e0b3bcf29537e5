"""Runs the keywords example on a stream of recordings that it was not trained on, and on noise.

python benchmarks/keywords/digits.py FOLDER

FOLDER holds the Free Spoken Digit Dataset's files, DIGIT_SPEAKER_TAKE.wav. Takes 0 to 4 are its test set.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

import ntc
from ntc.ir.arrays import Floats

NET = Path(__file__).parents[2] / "examples/keywords/net.yaml"
BOARD = Path(__file__).with_name("board.c")
RATE = 8000
NOISE_COUNTS = 10
NOISE_SECONDS = 600
TEST_TAKES = 5
COSTED_SECONDS = 30
HOUR, DAY = 3600, 86_400
# Linux's own count, as `getrusage` would include the memory of the process that started it.
PEAK = """import sys, ntc
ntc.run(sys.argv[1], data=sys.argv[2], engine="c", output=sys.argv[3])
print(open("/proc/self/status").read())"""


def write_noisy(path: Path, counts: Floats, random: np.random.Generator) -> Path:
    noisy = np.rint(counts + random.normal(0, NOISE_COUNTS, len(counts)))
    soundfile.write(path, noisy.clip(-(2**15), 2**15 - 1).astype(np.int16), RATE)
    return path


def made_stream(files: list[Path], random: np.random.Generator) -> tuple[Floats, list[tuple[float, float, int]]]:
    """The words at their own levels, in random order, with gaps of 0.5 to 1 s; and each one's start, end and digit."""
    parts, events = [np.zeros(RATE)], []
    for file in (files[index] for index in random.permutation(len(files))):
        word, start = soundfile.read(file, dtype="int16")[0], sum(map(len, parts))
        parts += [word, np.zeros(round(random.uniform(0.5, 1) * RATE))]
        events.append((start / RATE, (start + len(word)) / RATE, int(file.name[0])))
    return np.concatenate(parts), events


def found_and_others(path: Path, events: list[tuple[float, float, int]]) -> tuple[int, int]:
    """Counted from what `run` lists, apart from ntc's own scoring."""
    result = ntc.run(NET, data=path, engine="c")
    assert result.ok, result
    reports = [(each["seconds"], each["class"]) for each in result["detections"]]
    found = sum(any(start <= at <= end + 0.4 and k == digit for at, k in reports) for start, end, digit in events)
    return found, len(reports) - found


def endurance(path: Path) -> None:
    """Repeats the stream: for an hour through `run`, and for a day through the example's main.c."""
    sound, long, build = soundfile.read(path, dtype="int16")[0], path.with_name("long.wav"), path.with_name("build")
    for seconds in (HOUR // 10, HOUR):
        soundfile.write(long, np.resize(sound, seconds * RATE), RATE)
        command = [sys.executable, "-c", PEAK, str(NET), str(long), str(long.with_suffix(".npz"))]
        status = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        print(f"run on {seconds:,} s: a peak of {status.split('VmHWM:')[1].split()[0]} KiB", flush=True)

    ntc.compile(NET, target="host", output=build)
    sources = [NET.with_name("main.c"), BOARD, *build.glob("src/*.c")]
    traps = ["-fsanitize=signed-integer-overflow", "-fno-sanitize-recover"]
    subprocess.run(["gcc", "-O2", *traps, f"-I{build}/src", *sources, "-o", build / "listen"], check=True)
    repeats = -(-DAY * RATE // len(sound))
    played = subprocess.run(build / "listen", input=sound.tobytes() * repeats, capture_output=True, check=True)
    lines = played.stdout.splitlines()[1:]
    troubles = sum(line.startswith(b"flags") for line in lines)
    print(f"a day, {repeats} times the stream: {len(lines) - troubles:,} detections, {troubles} steps with a flag")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--streams", type=int, default=5)
    parser.add_argument("--endurance", action="store_true", help="also play an hour and a day")
    options = parser.parse_args()
    files = [file for file in sorted(options.folder.rglob("*.wav")) if int(file.stem.split("_")[2]) < TEST_TAKES]
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "stream.wav")
        for seed in range(options.streams):
            counts, events = made_stream(files, random := np.random.default_rng(seed))
            found, others = found_and_others(write_noisy(path, counts, random), events)
            _, in_noise = found_and_others(write_noisy(path, np.zeros(NOISE_SECONDS * RATE), random), [])
            print(f"stream {seed}: {found} of {len(events)} found, {others} others; {in_noise} in noise", flush=True)
        if options.endurance:
            endurance(write_noisy(path, counts, random))
        write_noisy(path, counts[: COSTED_SECONDS * RATE], random)
        for core in ("cortex-m4", "cortex-m0plus"):
            print(f"\n{ntc.hil(NET, port=f'sim://{core}', data=path)}")


if __name__ == "__main__":
    main()
