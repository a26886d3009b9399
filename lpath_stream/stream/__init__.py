"""The stream core: a batch of rows in; verdicts, incidents and state changes out. `step` is the way in.

The worker, `backtest` and `replay` all call it. It has no Kafka, torch, clock or I/O, and the same records give the
same results in batches of any size.
"""
