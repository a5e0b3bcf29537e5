input: {range: [-2, 2]}
layers:
  - {name: sheet, type: lattice, edges: [[0, 1], [1, 2]], dt: 0.01, angles: {wait: 3, ramp: 5}, outputs: [angles, weights]}
