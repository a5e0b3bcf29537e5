"""The loop that updates a layer of cells, in C and in assembly. All of it comes from the cell's integer step."""
