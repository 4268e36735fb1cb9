"""One module for each kind of node. `steps.handlers` imports them all."""
