name: curve                 # a step is an event; the output is the learned response at the trace after it
data: events.csv
input:
  ranges:
    - [0, 300000]           # gap: ms since the last event
    - [0, 8]                # jump: what the event adds to the trace
    - [-120, 120]           # teacher: the reading, held until the next event
layers:
  - name: response
    type: spline
    tau: 50                 # ms
    span: 8                 # of the trace
    cells: 32
