"""Batch systems: how a site describes its jobs, and how they are submitted and followed."""
