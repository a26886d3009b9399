"""The log as Parquet data sets, in a folder or on S3."""
