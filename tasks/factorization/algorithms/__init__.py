"""The built-in algorithms, one to a file. `tasks.catalogue` finds them."""
