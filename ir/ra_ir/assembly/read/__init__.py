"""From statements to a `Function`: `routines`, `control`, `abi`, `stack`, `variables`, and then `reader`."""
