# Learns a and b of the plant du/dt = -a u + b I from noisy samples of u, taken every 0.01 s.
name: identify
data: data.csv
input:
  size: 2
  ranges: [[-8000, 8000], [-8000, 8000]]   # of u and I, each in its own unit

layers:
  # The law holds for the windowed signals too, and their derivative does not amplify the noise.
  - {name: level, type: smooth, from: input, channels: 0, rate: 2, dt: 0.01}
  - {name: slope, type: smooth, from: input, channels: 0, rate: 2, dt: 0.01, emit: derivative}
  - {name: drive, type: smooth, from: input, channels: 1, rate: 2, dt: 0.01}

  # The windows start from zero. A plant that does not leaves a transient of this shape, which is fitted too.
  - {name: one, type: constant}
  - {name: start, type: smooth, rate: 2, dt: 0.01, emit: derivative}

  # What the drive's past cannot explain of the level is mostly noise.
  - {name: slow, type: smooth, from: drive, rate: 1, dt: 0.01}
  - {name: fast, type: smooth, from: drive, rate: 10, dt: 0.01}
  - name: noise
    type: ridge
    target: level
    regressors: [drive, slow, fast]
    emit: residual
    memory: 1000
    warmup: 100
    span: 16384

  # As a further regressor, that noise no longer pulls a and b toward zero.
  - name: law
    type: ridge
    target: slope
    regressors: [{from: level, scale: -1}, drive, noise, start]
    memory: 1000                           # steps
    warmup: 300                            # steps for which the output is 0
    ridge: 1.0e-6
    span: 16384                            # the largest coefficient
  - {name: plant, type: pick, channels: 0..1}
