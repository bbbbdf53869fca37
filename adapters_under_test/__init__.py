"""Adapters that the suite ships: the reference, and bindings for libraries that others wrote."""
