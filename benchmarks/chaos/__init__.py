"""Workers under faults, on Apache Kafka."""
