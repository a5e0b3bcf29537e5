name: memory                # input: one update per synapse; output: the visible weights
layers:
  - name: bank
    type: consolidation
    synapses: 2048
    states: 8               # the chain that is wanted
    realization: auto       # the compiler fits it into the bits below
    bits_per_synapse: 64
