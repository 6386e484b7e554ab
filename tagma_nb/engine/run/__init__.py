"""Carrying out a run. Code outside the engine steers one only through `RunControl`."""
