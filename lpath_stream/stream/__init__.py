"""The worker and every other use of Kafka."""
