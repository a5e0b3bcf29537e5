"""Adapt for a fixed time, then freeze the synapses, the thresholds or both: does it beat adapting throughout?

python benchmarks/reservoirs freeze

The plan, fixed before the first run:
- Both rules adapt for 0, 10%, 25% or 50% of a trial: 0, 200, 500 or 1000 ticks of Tracking, and 0, 720, 1800 or 3600
  of Pong. Both models, all five scales, and the study's first 32 blocks.
- The outcome is the score over the second half of the trial, which follows every switch.
- Each condition is compared with never freezing, paired by block. Every contrast is reported, and the intervals are
  not corrected for their number.
"""

import numpy as np
from compiled import print_head, print_row

from reservoirs.blocks import PAIRS, SCALES, Condition, Estimate, parser, run
from reservoirs.plots import draw, panels, save, title

SHARES = (0, 0.1, 0.25, 0.5)
FROZEN = {"synapses": (False, True), "thresholds": (True, False), "both": (False, False)}
NEVER = Condition(0, True, True)


def main() -> None:
    options = parser(__doc__).parse_args()
    conditions = [NEVER, *(Condition(share, *kept) for kept in FROZEN.values() for share in SHARES)]
    scores = run(options, conditions, "c", options.blocks)
    figure, grid = panels(len(FROZEN), len(PAIRS), "score in the second half, less that of never freezing")
    for pair, column in zip(PAIRS, grid.T, strict=True):
        late = scores[pair].late
        gains = (late[..., 1:] - late[..., :1]).reshape(*late.shape[:2], len(FROZEN), len(SHARES))
        print_head(title(pair), *(f"scale {scale:g}" for scale in SCALES))
        print_row("never frozen: the score", *(f"{mean:.3f}" for mean in late[..., 0].mean(axis=0)))
        for what, axes, by_share in zip(FROZEN, column, np.moveaxis(gains, (2, 3, 1), (0, 1, 2)), strict=True):
            series = {
                f"after {share:.0%}": [Estimate.of(blocks) for blocks in by_scale]
                for share, by_scale in zip(SHARES, by_share, strict=True)
            }
            for when, estimates in series.items():
                print_row(f"{what} {when}", *estimates)
            draw(axes, series)
            axes.set_title(f"{title(pair)}: freeze {what}", fontsize=9)
    save(figure, options.folder / "reservoir-freeze.png")


if __name__ == "__main__":
    main()
