"""Wires one member to the real loop, clock, disk and network. Internal."""
