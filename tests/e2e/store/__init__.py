"""Kubernetes as the judge of petcd: it keeps its own state there."""
