"""Small helpers that every package may import. They know nothing of images or Kafka."""
