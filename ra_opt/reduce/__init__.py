"""`ra-opt reduce`: shrinks an LLVM function for as long as greedy loses on it by the same cause.

Start with `reduction`. `driving` runs llvm-reduce, which asks about each candidate through `ask`, and
`trial` is the short search that answers.
"""
