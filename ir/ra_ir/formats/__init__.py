"""Readers and writers of stored functions, machines and graphs.

The text form, JSON and the builder all meet in `draft`, which says things by name and may leave much out:

    text, JSON, builder  ->  draft  ->  assemble  ->  Function, Allocation
    Function, Allocation  ->  describe  ->  draft  ->  text, JSON
"""
