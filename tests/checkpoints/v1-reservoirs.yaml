input: {size: 3, range: [-3, 3]}
layers:
  - {name: falandays, type: falandays, nodes: 8, connectivity: 0.4, sensor_fan: 3, effector_fan: 3}
  - {name: sorn, type: sorn, from: input, nodes: 8, connectivity: 0.4, sensor_fan: 3, effector_fan: 3}
  - {name: bank, type: bounded, from: input, synapses: 3, bound: 20}
  - {name: head, type: readout, from: input, classes: 2, norm: 1, centre: 0.25, synapses: plain}
