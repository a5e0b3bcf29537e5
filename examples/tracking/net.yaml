name: agent
layers:
  - {name: brain, type: falandays, preset: tracking, scale: 0.3, adapt: [thresholds, synapses], seed: 1}
