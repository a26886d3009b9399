"""Feature rows to verdicts. No torch and no I/O."""
