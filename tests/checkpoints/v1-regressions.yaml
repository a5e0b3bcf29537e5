input: {size: 3, range: [-100, 100]}
layers:
  - {name: own, type: ridge, regressors: {channels: 0..1}, target: {channels: 2}, intercept: true, memory: 200, ridge: 1.0e-6}
  - {name: shared, type: ridge, regressors: {from: input, channels: 0..1}, target: {from: input, channels: 2}, intercept: true, memory: 200, ridge: 1.0e-6, ridge_of: trace}
  - {name: swept, type: ridge, regressors: {from: input, channels: 0..1}, target: {from: input, channels: 2}, memory: 200, sweeps: 64}
