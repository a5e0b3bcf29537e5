input: {ranges: [[0, 2], [0, 2], [-3, 3]]}
layers:
  - {name: curve, type: spline, tau: 0.5, span: 4, cells: 8, teacher_bound: 4, emit: coefficients}
