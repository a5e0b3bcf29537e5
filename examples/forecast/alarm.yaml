# Spikes when a value is far from its forecast. Output 0 is for too high a value, and output 1 for too low a one.
name: alarm
data: data.npz
input: {size: 1, range: [-4000, 4000]}

layers:
  - {name: level, type: lags, count: 2}
  - {name: change, type: smooth, from: input, rate: 10, emit: derivative}
  - {name: changes, type: lags, count: 20}
  - name: surprise
    type: ridge
    target: {from: level, channels: 0}
    regressors: [{from: level, channels: 1}, {from: changes, channels: 1..19}]
    emit: residual                  # the value less its forecast
    intercept: true
    ridge: 0.001
    memory: 2000
    skip: 24
    warmup: 150                     # no alarm until the forecast has settled
    idle: learn
    span: 16384
  - name: alarm
    type: lif
    weights: [[1], [-1]]
    threshold: 1                    # in the series' unit: about 5 times the residual's RMS on normal data
    decay: 0                        # nearer 1, it sums smaller errors that persist
    reset: zero
