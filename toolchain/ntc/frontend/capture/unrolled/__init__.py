"""From a run that is unrolled in time to layers.

`result` finds the output and its class rule, and `fold` the one step that repeats. `layers` cuts that step into cells,
`cells` prints their equations, and `recognise` tells which are of the LIF family. `entries` makes the list in net.yaml,
with `synapses` for what lies between the cells.
"""
