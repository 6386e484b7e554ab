"""The front end for IPython and Jupyter: the magics, and what it takes to keep a kernel responsive."""
