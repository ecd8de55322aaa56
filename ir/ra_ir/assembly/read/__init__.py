"""From statements to a function: `routines`, `control`, `stack`, `steps`, `variables`, `frame`, `reader`."""
