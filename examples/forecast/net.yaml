# Forecasts the next value of a series, in its own unit and at any level, and learns as the values arrive.
name: forecast
data: data.npz
data_format: {gaps: join}  # a table may lack rows: the lags refill within 20 steps of a gap
input: {size: 1, range: [-4000, 4000]}

layers:
  - {name: level, type: lags, count: 2}                                    # x[t], x[t-1]
  - {name: change, type: smooth, from: input, rate: 10, emit: derivative}  # x[t] - x[t-1], as its window is so short
  - {name: changes, type: lags, count: 20}
  - name: next
    type: ridge
    target: {from: level, channels: 0}                                     # learn x[t] from the step before,
    regressors: [{from: level, channels: 1}, {from: changes, channels: 1..19}]
    query: [{from: level, channels: 0}, {from: changes, channels: 0..18}]  # then apply that law one step on
    intercept: true
    ridge: 0.001
    memory: 2000                                                           # steps
    skip: 24                                                               # steps, while the lags fill
    idle: learn                                                            # a quiet spell is to be forecast too
    span: 16384                                                            # of the intercept
