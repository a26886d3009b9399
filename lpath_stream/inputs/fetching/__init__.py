"""Gets objects by their address, from the folders, web servers and buckets that the operator allows."""
