"""Simulated plants and tasks for `ntc loop`. A module here with a named `World` is all that a new one needs."""

from ntc.worlds.base import Transition, World

__all__ = ["Transition", "World"]
