"""The worker beside its peers, Kafka to Kafka."""
