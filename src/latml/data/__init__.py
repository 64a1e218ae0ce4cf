"""The ensemble: its conventions, store, readers and sources."""
