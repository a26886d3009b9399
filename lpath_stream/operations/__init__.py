"""The operations around a worker: `fit`, `backtest`, `send`, `alerts`, `accept`, `archive` and `doctor`."""
