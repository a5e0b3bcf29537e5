"""Lays out each integer layer and chooses its kernels. Only this part knows a core."""
