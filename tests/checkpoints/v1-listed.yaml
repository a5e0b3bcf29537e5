input: {kind: binary}
layers:
  - {name: hidden, type: lif, reset: subtract, decay: 0.75, weights: [[0.5, 0.25], [-0.25, 1], [0.75, 0.5]]}
  - {name: bank, type: consolidation, synapses: 3, realization: auto, bits_per_synapse: 32}
  - {name: head, type: readout, from: hidden, classes: 2, norm: 1, centre: 0.25, states: 3, bits: [9, 7, 5]}
