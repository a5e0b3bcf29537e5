"""Reads a live PyTorch module by watching it run on a sample. Importing a module of this package imports torch.

Every tensor element carries a mark that says which value of which signal it is, at which step and in which sample
(`marks`). The `watcher` sees each operator, and `operations` turn marks into marks: a linear one extends a signal
(`signals`), and an elementwise one makes a new source (`values`). So whatever loops, views, stacks and classes the user
wrote, the run becomes one graph that is unrolled in time. `unrolled` finds the layers in it.
"""
