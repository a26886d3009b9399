"""A source's verdicts to incidents, by sequential tests. No torch and no I/O.

Their evidence is in whole numbers, so batching can't change it. `partition` is the way in.
"""
