"""Reads a live PyTorch module by watching it run on a sample. Importing a module of this package imports torch.

Every tensor element carries a mark that says which value of which signal it is, at which step and in which sample
(`marks`). Operations between cells turn marks into marks (`operations`), so whatever loops, views and stacks the
user wrote, each cell's input ends up as a sum of linear maps of other cells (`signals`). Cells are not looked into:
a module per framework reads their dynamics from their parameters.
"""
