"""Statistics on plain NumPy arrays."""
