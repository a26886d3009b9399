"""A Kafka record's value to the bytes of its image: bare, JSON, Avro, Protobuf or a raw frame."""
