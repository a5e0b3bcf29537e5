name: player
layers:
  - {name: brain, type: sorn, preset: pong, scale: 0.1, adapt: [thresholds, synapses], seed: 1}
