input: {kind: binary}
layers:
  - {name: plain, type: alif, reset: subtract, decay: 0.75, adaptation: 0.25, adaptation_decay: 0.9,
     weights: [[0.5, 0.25], [-0.25, 1], [0.75, 0.5]]}
  - {name: looped, type: alif, reset: subtract_next, decay: 0.5, adaptation: [0, 0.5], adaptation_decay: 0.95,
     weights: [[1, 0.5, 0.25], [0.5, 1, 1]], recurrent: [[0, -0.25], [0.5, 0]]}
  - {name: head, type: readout, classes: 2, norm: 1, centre: 0.25, states: 2}
