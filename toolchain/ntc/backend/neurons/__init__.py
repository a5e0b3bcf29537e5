"""The loop that updates a layer of neurons, in C and in assembly."""
