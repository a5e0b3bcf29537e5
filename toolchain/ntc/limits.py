"""Sizes past which input is refused. docs/net-yaml.md lists them for users."""

LAYER_SIZE = 65_535  # events hold a neuron's index in 16 bits
POOLED_SIZE = 2**20  # of a layer that only poolings read, which lists no events
OF_WIDTH = f"the limit is {LAYER_SIZE:,}, or {POOLED_SIZE:,} before a pooling"
LAYERS = 250
WEIGHTS = 2**25  # in a whole model: four times the largest Cortex-M flash, at 8 bits
PLASTIC_SYNAPSES = 2**20  # in a readout: each is in RAM
CHECKPOINT_BYTES = 2**30
DATA_BYTES = 2**32  # unpacked
NIR_ENTRIES = 20_000  # groups and arrays in the file
NESTING = 32
YAML_BYTES = 2**20
YAML_VALUES = 500_000  # with aliases expanded
MAGNITUDE = 1e30  # of any weight, parameter or input: products of a few stay finite in float64
DELAY_VALUES = 2**20  # held by one delay or sliding count
LATENCY = 4096  # steps
TABLE_BYTES = 2**26
FRAME_BYTES = 2**30  # that events are counted into
SAMPLE_RATE = 768_000  # of a sound file, in Hz: the filter that converts it grows with the rate
STEP_CHARACTERS = 10_000  # in the text of a cell's step
STEP_OPERATIONS = 250
