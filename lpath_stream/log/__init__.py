"""The log that the worker writes: its topics, messages, schemas and seals, its archive, and the one reader of both."""
