"""Sequential tests over a partition's records. Their evidence is in whole numbers, so batching can't change it."""
