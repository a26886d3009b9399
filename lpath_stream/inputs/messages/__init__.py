"""Extracts the image from a Kafka record's value: plain bytes, JSON, Avro, Protobuf or a raw frame."""
