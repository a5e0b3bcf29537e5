"""Captures a cell by what it computes, whatever its class.

Each elementwise operation that the module runs becomes a `Value`, so the run is a graph that is unrolled in time
(`operations`). `result` finds the output and its class rule, and `fold` the one step that repeats. `cells` cuts that
step into layers and prints their equations, `synapses` turns what lies between them into weights, and `writer` makes
the entries of net.yaml.
"""
