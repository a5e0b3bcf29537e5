name: bounded               # for comparison: one variable for each synapse
layers:
  - {name: bank, type: bounded, synapses: 2048, bound: 8, bits: 16}
