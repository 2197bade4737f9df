"""The tables of docs/accuracy.md: the default fit beside its peers, on real and simulated data."""
