"""BrainlessLab's study of scale and adaptation, through the generated C: 2 models, 2 tasks, 5 scales, 4 policies.

python benchmarks/reservoirs study                  # 32 blocks, as published: 10,240 trials
python benchmarks/reservoirs study --blocks 128     # also exits 1 unless every contrast is in its accepted range
python benchmarks/reservoirs study --float          # also exits 1 unless the float model's cells agree

Run it again after an interruption, and it goes on where it was.
"""

import math
from dataclasses import dataclass

import numpy as np
from compiled import print_head, print_row

from ntc.closed_loop.world_batch import world_seed
from ntc.worlds.pong import Pong
from ntc.worlds.tracking import Tracking
from reservoirs.blocks import PAIRS, SCALES, TICKS, TRIALS, Condition, Estimate, Pair, Scores, parser, run
from reservoirs.plots import draw, panels, save, title

POLICIES = {
    "both": Condition(0, True, True),
    "thr": Condition(0, False, True),
    "syn": Condition(0, True, False),
    "frozen": Condition(0, False, False),
}
CONTRASTS = (("thr", "both"), ("thr", "frozen"), ("both", "syn"))
ACCEPTANCE_BLOCKS, FLOAT_BLOCKS = 128, 32
RMS_MAX, DIFFERENCE_MAX = 0.02, 0.05  # between the 20 cell means in integers and in float
FALANDAYS_TRACKING, FALANDAYS_PONG, SORN_TRACKING, SORN_PONG = PAIRS
INF, TINY = math.inf, math.ulp(0)


@dataclass(frozen=True)
class Claim:
    pair: Pair
    contrast: tuple[str, str]
    scales: tuple[float, ...]
    published: Estimate | str
    accepted: tuple[float, float] | None  # none where an independent implementation could not settle it either


CLAIMS = (
    Claim(FALANDAYS_TRACKING, ("thr", "both"), (0.03, 0.1), "interval holds 0", (-0.06, 0.06)),
    Claim(FALANDAYS_TRACKING, ("thr", "both"), (0.3,), Estimate(0.278, 0.181, 0.375), (0.11, INF)),
    Claim(FALANDAYS_TRACKING, ("thr", "both"), (1,), Estimate(-0.336, -0.393, -0.278), (-INF, -0.25)),
    Claim(FALANDAYS_TRACKING, ("thr", "both"), (3,), Estimate(-0.399, -0.458, -0.335), (-INF, -0.30)),
    Claim(FALANDAYS_TRACKING, ("thr", "frozen"), (0.3,), Estimate(0.525, 0.438, 0.603), (0.39, INF)),
    Claim(FALANDAYS_TRACKING, ("both", "syn"), (0.3,), Estimate(-0.111, -0.153, -0.070), None),
    Claim(FALANDAYS_PONG, ("thr", "both"), SCALES, "+0.141 to +0.187", (0.07, 0.23)),
    Claim(SORN_TRACKING, ("thr", "both"), SCALES, "+0.000 to +0.021, intervals hold 0", (-0.04, 0.04)),
    Claim(SORN_PONG, ("both", "syn"), (0.03,), Estimate(-0.102, -0.179, -0.029), (-INF, -0.02)),
    Claim(SORN_PONG, ("both", "syn"), (0.1,), Estimate(-0.100, -0.172, -0.029), (-INF, -0.02)),
    Claim(SORN_PONG, ("both", "syn"), (1,), Estimate(0.086, 0.050, 0.124), (0.04, INF)),
    Claim(SORN_PONG, ("thr", "frozen"), (0.03, 0.1), "negative", (-INF, -TINY)),
    Claim(SORN_PONG, ("thr", "frozen"), (1,), "positive", (TINY, INF)),
    Claim(SORN_PONG, ("thr", "both"), (1,), Estimate(0.027, 0.006, 0.049), None),
)


def contrast(scores: Scores, policies: tuple[str, str], scale: float) -> Estimate:
    first, second = (scores.whole[:, SCALES.index(scale), list(POLICIES).index(policy)] for policy in policies)
    return Estimate.of(first - second)


def print_claims(scores: dict[Pair, Scores]) -> int:
    """Gives how many contrasts are outside their accepted range."""
    misses = 0
    print_head("Model and task", "Contrast", "Scale", "Published", "ntc", "Accepted", "Met")
    for claim in CLAIMS:
        for scale in claim.scales:
            ours, accepted, met = contrast(scores[claim.pair], claim.contrast, scale), "not gated", ""
            if claim.accepted:
                low, high = (f"{round(end, 2) + 0:g}" for end in claim.accepted)
                accepted = f"over {low}" if high == "inf" else f"under {high}" if low == "-inf" else f"{low} to {high}"
                met = "yes" if claim.accepted[0] <= ours.mean <= claim.accepted[1] else "NO"
            misses += met == "NO"
            print_row(title(claim.pair), " - ".join(claim.contrast), scale, claim.published, ours, accepted, met)
    return misses


def hand_rule(task: str, blocks: int, ticks: int | None) -> float:
    """The least command there is, towards the side on which the sensors respond. It has no network."""
    world = {"tracking": Tracking, "pong": Pong}[task](ticks=ticks or TICKS[task])
    sensors, _ = world.reset(seed=[world_seed(0, block, trial) for block in range(blocks) for trial in range(TRIALS)])
    for _tick in range(world.ticks):
        side = np.sign(sensors @ world.directions)
        sensors, *_rest = world.step(np.stack([side > 0, side < 0], axis=1) / 6)
    return float(world.score().mean())


def print_cells(scores: dict[Pair, Scores], blocks: int, ticks: int | None) -> None:
    print_head(" / ".join(POLICIES), *map(title, PAIRS))
    for index, scale in enumerate(SCALES):
        means = (scores[pair].whole[:, index].mean(axis=0) for pair in PAIRS)
        print_row(f"scale {scale:g}", *(" / ".join(f"{mean:.2f}" for mean in cell) for cell in means))
    by_hand = {task: hand_rule(task, blocks, ticks) for task in TICKS}
    print_row("hand rule", *(f"{by_hand[task]:.2f}" for _, task in PAIRS))
    print_row("stores that saturated", *(scores[pair].clipped for pair in PAIRS))


def print_agreement(integer: dict[Pair, Scores], floating: dict[Pair, Scores]) -> int:
    misses = 0
    print_head("Integer less float, over the 20 cell means", "rms", "Largest")
    for pair in PAIRS:
        reference = floating[pair].whole
        differences = (integer[pair].whole[: len(reference)] - reference).mean(axis=0)
        rms, largest = math.sqrt((differences**2).mean()), abs(differences).max()
        misses += bool(rms > RMS_MAX or largest > DIFFERENCE_MAX)
        print_row(title(pair), f"{rms:.3f}", f"{largest:.3f}")
    return misses


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--float", action="store_true", help=f"also run up to {FLOAT_BLOCKS} blocks in float")
    options = arguments.parse_args()
    scores = run(options, list(POLICIES.values()), "c", options.blocks)
    print_cells(scores, options.blocks, options.ticks)
    misses = print_claims(scores) * (options.blocks >= ACCEPTANCE_BLOCKS)
    if options.blocks < ACCEPTANCE_BLOCKS:
        print(f"\nThe accepted ranges are meant for {ACCEPTANCE_BLOCKS} blocks, so they do not decide this run.")

    figure, grid = panels(len(CONTRASTS), len(PAIRS), "difference in score, with its 95% interval")
    for pair, column in zip(PAIRS, grid.T, strict=True):
        for policies, axes in zip(CONTRASTS, column, strict=True):
            draw(axes, {f"ntc, {options.blocks} blocks": [contrast(scores[pair], policies, g) for g in SCALES]})
            axes.set_title(f"{title(pair)}: {' - '.join(policies)}", fontsize=9)
            for claim in (claim for claim in CLAIMS if (claim.pair, claim.contrast) == (pair, policies)):
                if isinstance(value := claim.published, Estimate):
                    place, errors = SCALES.index(claim.scales[0]), [[value.mean - value.low], [value.high - value.mean]]
                    axes.errorbar(place + 0.15, value.mean, errors, fmt="s", ms=4, color="C1", label="published")
    save(figure, options.folder / "reservoir-study.png")

    if options.float:
        floating = run(options, list(POLICIES.values()), "float", min(options.blocks, FLOAT_BLOCKS))
        misses += print_agreement(scores, floating) * (options.blocks >= FLOAT_BLOCKS)
    raise SystemExit(bool(misses))


if __name__ == "__main__":
    main()
