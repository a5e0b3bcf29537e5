"""Records what the lattice sees of the plant, as my-data.npz. This is how data.npz was made."""

from pathlib import Path

import numpy as np

from ntc.engines.numpy_models import IntEngine
from ntc.frontend.load import load
from ntc.worlds.plant import Plant

STEPS = 400

model = load(Path(__file__).with_name("net.yaml"))
engine, plant = IntEngine(model.program), Plant(model.graph)
engine.reset()
frames = [plant.reset(seed=0)[0]]
while len(frames) < STEPS:
    frames.append(plant.step(engine.step(frames[-1][None])[0])[0])
np.savez_compressed("my-data.npz", inputs=np.array([frames], np.float16))
