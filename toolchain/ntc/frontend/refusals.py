"""Says why a NIR model's conventions are not settled. Each block of YAML that it offers is complete."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from ntc.data import Data
from ntc.errors import NtcError
from ntc.files import relative_path
from ntc.frontend.conventions import Conventions, Reading
from ntc.frontend.frameworks import FRAMEWORKS
from ntc.frontend.nir_metadata import metadata_summary
from ntc.frontend.nir_wiring import Wiring
from ntc.frontend.schema import NetSpec
from ntc.frontend.yaml_writer import convention_lines, data_lines, framework_lines, option_lines, settled_lines
from ntc.verify.recording import steps_late

RECORD = "give data with the framework's own outputs as `expected`"


def _block(lines: list[str]) -> str:
    return "".join(f"\n    {line}" for line in lines)


@dataclass(frozen=True)
class Refusals:
    wiring: Wiring
    spec: NetSpec
    data: Data | None
    folder: Path  # of the net.yaml that is read or to be written

    def _error(self, message: str, *remarks: str) -> NtcError:
        metadata = metadata_summary(self.wiring.file)
        lines = [message, *remarks, metadata and f"The file has metadata, {metadata}."]
        return self.wiring.file.error("\n".join(filter(None, lines)))

    def _path(self, path: Path) -> str:
        return str(path) if path.is_absolute() else relative_path(path, self.folder)

    @property
    def _where(self) -> str:
        if self.spec.model:
            return "to net.yaml, in place of any lines with the same keys"
        return f"to a net.yaml that has the line `model: {self._path(self.wiring.file.path)}`"

    def _offer(self, *choices: list[str]) -> str:
        """With what the command line said, and the data on which the ranges are measured."""
        given = None if self.data is None or self.spec.data else self._path(self.data.path)
        return "\n  or".join(_block([*data_lines(self.spec, given), *lines]) for lines in choices)

    @property
    def _late_edges(self) -> str:
        return (
            "a loop is entered at several nodes, so the file does not say which of its edges carries the previous "
            f"step. State that in net.yaml, as in `late_edges: {json.dumps(self.wiring.guessed_late)}`"
        )

    def unordered_loop(self) -> NtcError:
        return self._error(f"{self._late_edges}, or {RECORD}")

    def unnamed(self, likely: list[Reading]) -> NtcError:
        choices = []
        for reading in likely:
            named = replace(reading, spec=self.spec.model_copy(update={"framework": reading.framework.name}))
            choices.append([*framework_lines(named.framework, named.dt), *option_lines(named, named.undecided)])
        if "nir" not in (names := [reading.framework.name for reading in likely]):
            choices.append(framework_lines(FRAMEWORKS["nir"], None))
        others = ", ".join(name for name in FRAMEWORKS if name not in (*names, "nir"))
        return self._error(
            "a NIR file does not say which framework made it, and each steps it differently. The numbers in this one "
            "fit those below, but that does not show who wrote it: for any other tool, or a file written by hand, "
            f"choose nir. Pass --framework to `ntc init`, or add the lines that apply {self._where}:"
            + self._offer(*choices),
            others and f"ntc also knows {others}.",
            "" if self.data and self.data.recordings else f"To have it found, {RECORD}.",
        )

    def doubted(self, doubt: str) -> NtcError:
        return self._error(f"{doubt}. Check `framework` and `dt`, or {RECORD}")

    def unstated(self, reading: Reading) -> NtcError:
        keys = " or ".join(dict.fromkeys(key for _, key in reading.undecided))
        lines = [*framework_lines(reading.framework, reading.dt), *option_lines(reading, reading.undecided)]
        return self._error(
            f"{reading.framework.name} does not export its {keys}, and a wrong one changes the results. "
            f"Either {RECORD}, or add the lines that apply {self._where}:{self._offer(lines)}"
        )

    def no_match(self, nearest: Conventions, difference: str, data: Data) -> NtcError:
        reading, framework = nearest.reading, nearest.reading.framework
        step = f" --dt ({framework.dt_meaning})," if framework.dt_meaning else ""
        return self._error(
            f"no conventions that ntc tried reproduce the recording in {data.path}. The nearest are"
            f"{_block(convention_lines(nearest, reading.open_slots))}\nand they first differ at {difference}.",
            f"Check --framework,{step} and that the recording is of this model, with its state cleared "
            "between samples. If its arrays are [steps, samples, ...], pass --time-first.",
            *(f"Also, {doubt}." for doubt in list(reading.doubts())[:1]),
            f"Also, {self._late_edges}." if reading.wiring.guessed_late else "",
            framework.drops,
            "" if self.spec.framework else "For NIR's own equations, pass --framework nir and --dt.",
            "For a PyTorch module, ntc.capture needs no exporter, and so loses nothing to one.",
        )

    def late(self, found: Conventions, steps: int, data: Data) -> NtcError:
        return self._error(
            f"the recording in {data.path} is {steps_late(steps)}: shifted back by that much, it is reproduced by "
            f"{found.reading.framework.name}'s rules. If only the recorder is late, shift its arrays, as in "
            f"`inputs[:, :-{steps}]` and `expected[:, {steps}:]`. If each layer sends its spikes a step late, as in "
            "Spyx and Lava-dl, name that framework, or list those edges under `late_edges`"
        )

    def ambiguous(self, choices: list[Conventions], data: Data) -> NtcError:
        return self._error(
            f"the recording in {data.path} fits several conventions that differ on longer or denser inputs. "
            f"Record more activity, or add one of these {self._where}:{self._offer(*map(settled_lines, choices))}"
        )

    def only_with_data(self, found: Conventions, data: Data) -> NtcError:
        return self._error(
            f"the recording in {data.path} needs conventions that net.yaml does not state, so `ntc compile` alone "
            f"would build another network than the one checked here. Add these {self._where}:"
            + self._offer(settled_lines(found))
        )
