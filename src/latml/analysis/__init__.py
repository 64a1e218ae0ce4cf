"""From an ensemble to estimates, predictions and diagnostics."""
