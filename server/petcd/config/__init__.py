"""One typed table of options. Flags, variables and the file derive from it."""
