"""Operators. Each module or package here that defines a `LayerSpec` adds a layer type to net.yaml."""
