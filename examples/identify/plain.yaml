# The classical state-variable filter: cheaper than net.yaml, but noise in u biases it toward zero.
name: identify
data: data.csv
input:
  size: 2
  ranges: [[-8000, 8000], [-8000, 8000]]

layers:
  - {name: level, type: smooth, from: input, rate: 3, dt: 0.01}
  - {name: slope, type: smooth, from: input, channels: 0, rate: 3, dt: 0.01, emit: derivative}
  - name: plant
    type: ridge
    target: slope
    regressors: [{from: level, channels: 0, scale: -1}, {from: level, channels: 1}]
    memory: 1000
    warmup: 300
    span: 16384
