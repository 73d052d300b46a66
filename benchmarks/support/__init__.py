"""What the studies share. Import it as benchmarks.support."""
