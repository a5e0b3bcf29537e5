"""Reads the front end of a module that takes samples: the modules of `ntc.nn`, or torch.stft up to a logarithm.

`calls` finds where the front end ends, and `probes` measure what it does. The rest of the module is then traced as any
other, with the front end's outputs for its sample (`front_end`).
"""
