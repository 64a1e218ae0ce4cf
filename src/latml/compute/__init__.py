"""Task graphs, checkpoints and clusters."""
