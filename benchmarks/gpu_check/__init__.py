"""What `scripts/gpu-check` measures. It needs no data, no broker and no network."""
