"""Real server processes on loopback, and clients to judge them with."""
