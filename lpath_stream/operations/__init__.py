"""What runs beside the worker: sending images, following alerts, the webhook, and auditing a topic's log."""
