"""A cluster's continuous backup: the Deployment that writes it, its status, and its rehearsals."""
