"""The built-in algorithms, one to a file. `tasks.methods.catalogue` finds them."""
