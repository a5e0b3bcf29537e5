"""Operators that turn raw sensor values into a network's input. They are listed under `encoder:` in net.yaml."""
