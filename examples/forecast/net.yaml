# Forecasts the next value of a standardised series from its last 24, and learns as the values arrive.
name: forecast
data: data.npz
input: {size: 1, range: [-1000, 1000]}

layers:
  - {name: past, type: lags, count: 25}          # x[t], x[t-1], ..., x[t-24]
  - name: next
    type: ridge
    target: {from: past, channels: 0}            # learn x[t] ...
    regressors: {from: past, channels: 1..24}    # ... from the 24 values before it,
    query: {from: past, channels: 0..23}         # then apply that law one step on
    memory: 250                                  # steps
    warmup: 48                                   # steps for which the forecast is 0
    ridge: 0.003
    ridge_of: trace
