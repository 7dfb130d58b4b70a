"""Speed and memory. Run `python -m benchmarks` on an otherwise idle machine."""
