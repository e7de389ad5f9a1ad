"""The built-in measures, one to a file. `tasks.methods.catalogue` finds them."""
