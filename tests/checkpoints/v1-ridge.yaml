input: {size: 3, range: [-100, 100]}
layers:
  - {name: law, type: ridge, regressors: {channels: 0..1}, target: {channels: 2}, intercept: true, memory: 50}
