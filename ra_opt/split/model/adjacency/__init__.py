"""What the relaxation knows of ranges: their lanes are adjacent, and that forces copies.

`stretches` picks the operands that are worth following. `traces` follows the register of each back through
the network, to where it was written or to another operand that had it. The second fixes the difference
between the starts of two operands. `conflicts` finds the paths of such differences that no allocation can
have, and each of those is a *path cut*. `packing` makes such a cut where the groups that the differences form
do not fit in their bank together, and `fragments` has the sets of registers that a full bank runs out of.
"""
