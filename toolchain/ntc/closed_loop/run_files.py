"""The files that a run leaves: its record, its plot and its animation."""

from collections.abc import Sequence
from pathlib import Path

from ntc.closed_loop.agents import Agents
from ntc.closed_loop.recording import Recording
from ntc.closed_loop.trials import Outcome, Watcher
from ntc.closed_loop.world_batch import WorldBatch
from ntc.errors import NtcError
from ntc.files import check_writable, stamped_npz, write_stamped
from ntc.ir.arrays import Array, State

SUFFIXES = {"record": (".npz",), "plot": (".png", ".svg"), "animate": (".gif",)}


class RunFiles:
    def __init__(self, networks: int, trials: int, **paths: Path | None) -> None:
        """Refuses a file now, before anything runs. `paths` are by the keys of SUFFIXES."""
        self.paths = {option: path for option, path in paths.items() if path is not None}
        for option, path in self.paths.items():
            if path.suffix.lower() not in SUFFIXES[option]:
                raise NtcError(f"--{option} {path}: give a name that ends in {' or '.join(SUFFIXES[option])}")
            check_writable(path, "loop")
        self._recording = Recording(networks, trials) if self.paths.keys() - {"animate"} else None
        self._first: tuple[WorldBatch, dict[str, State]] | None = None

    def watchers(self, agents: Agents, worlds: WorldBatch, ticks: int | None) -> list[Watcher]:
        """For one batch. The first must be a single trial."""
        recording, watchers = self._recording, list[Watcher]()
        if recording:
            watchers.append(lambda _, actions: recording.note(agents, worlds, actions))
        if self._first is None and "animate" in self.paths:
            from ntc.closed_loop.pictures import Animation  # matplotlib is slow to import

            self._animation = Animation(agents, worlds, ticks)
            watchers.append(self._animation.note)
        return watchers

    def close(self, agents: Agents, worlds: WorldBatch, places: Sequence[tuple[int, int]], outcome: Outcome) -> None:
        if self._first is None and self.paths:
            self._first = worlds, agents.states()[0]
        if self._recording:
            self._recording.close(places, outcome.ticks)

    def write(self, title: str, scores: Array, marks: Sequence[int]) -> None:
        files = {}
        if self._recording and "record" in self.paths:
            arrays = {"scores": scores, **self._recording.traces(), **self._recording.first_trial()}
            files["record"] = stamped_npz(arrays, "loop")
        if self._recording and self._first and "plot" in self.paths:
            from ntc.closed_loop.pictures import plot

            kind = self.paths["plot"].suffix.lower()[1:]
            files["plot"] = plot(title, self._recording, *self._first, marks, kind)
        if "animate" in self.paths:
            files["animate"] = self._animation.gif()
        for option, content in files.items():
            write_stamped(self.paths[option], content, "loop")
