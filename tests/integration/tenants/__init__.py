"""A tenant stays inside its prefix, and leaves the others their share."""
