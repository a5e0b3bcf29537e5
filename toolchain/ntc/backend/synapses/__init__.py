"""The ways to store and sum a set of synapses, and the choice among them."""
