import numpy as np


def skewed_rows(count, seed):
    rng = np.random.default_rng(seed)
    return np.exp((rng.normal(size=(count, 6)) + rng.normal(size=(count, 1))) / 3).astype(np.float32)
