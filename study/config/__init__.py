"""A study's config: read from YAML and the command line, and checked before anything starts.

Read `loading.py` first, which calls the other files in order.
"""
