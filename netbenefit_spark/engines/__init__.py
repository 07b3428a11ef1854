"""Who runs the counting: this process, or Spark."""
