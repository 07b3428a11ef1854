"""Speed, memory and coverage. Each module runs as `python -m benchmarks.NAME`."""
