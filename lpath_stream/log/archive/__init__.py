"""Writes the log as Parquet data sets, in a folder or on S3. `log.reader` reads them."""
