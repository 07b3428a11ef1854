"""Settings, one run from end to end, the store and publishing."""
