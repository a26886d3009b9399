"""The settings for reaching Kafka, and for finding the image in a message."""

from lpath_stream.cli import options as kind
from lpath_stream.cli.options import Option, secret

CONNECTION = (
    Option("bootstrap_servers", kind.addresses, "HOST:PORT", "Kafka brokers", "127.0.0.1:9092"),
    Option(
        "security_protocol",
        kind.one_of("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"),
        "NAME",
        "PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL (default: the safest that fits the flags below)",
    ),
    Option("ssl_cafile", kind.path, "PEM", "the brokers' certificate authority (default: the system's)"),
    Option("ssl_certfile", kind.path, "PEM", "this client's certificate, for mutual TLS"),
    Option("ssl_keyfile", kind.path, "PEM", "its key, unless the certificate's file has it"),
    *secret("ssl_password", "the key's password"),
    Option(
        "sasl_mechanism",
        kind.one_of("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"),
        "NAME",
        "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM",
    ),
    Option("sasl_username", kind.text, "NAME", "the user, or OAuth's client id"),
    *secret("sasl_password", "the password, or OAuth's client secret"),
    Option("oauth_token_file", kind.path, "FILE", "holds a token that something else keeps fresh"),
    Option("oauth_token_url", kind.url, "URL", "get tokens here, with the client id and secret"),
    Option("oauth_scope", kind.text, "SCOPE", "the scope to ask for"),
)
MESSAGES = (
    Option(
        "message_format",
        kind.one_of("auto", "avro", "protobuf"),
        "NAME",
        "avro or protobuf with a schema-registry prefix; auto is bytes, base64 or JSON",
        "auto",
    ),
    Option("image_field", kind.field, "FIELD", "that holds the image, such as payload.frame", "image"),
    Option("schema_registry_url", kind.url, "URL", "for avro and protobuf"),
    Option("schema_registry_username", kind.text, "NAME", "its user"),
    *secret("schema_registry_password", "its password"),
    Option("frame_shape", kind.shape, "HxWxC", "the images are raw frames of this shape"),
    Option(
        "channel_order",
        kind.one_of("rgb", "bgr", "rgba", "bgra", "argb", "abgr", "rgbx", "bgrx", "xrgb", "xbgr"),
        "ORDER",
        "of a raw frame, such as bgr or bgrx (default: rgb or rgba)",
    ),
    Option(
        "frame_dtype",
        kind.one_of("uint8", "uint16", "float32"),
        "TYPE",
        "of a raw frame: uint8, uint16 or float32",
        "uint8",
    ),
)
