"""A study's config: read from YAML and the command line, and checked before anything starts."""
