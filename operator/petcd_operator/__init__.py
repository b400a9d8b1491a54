"""Runs petcd clusters on Kubernetes. Every module is internal."""
