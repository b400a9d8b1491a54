"""Whole members, running the production code on a fake clock, network and disk, from one seed."""
