"""`default` on ordinary photos, beside the script that a team could write itself."""
