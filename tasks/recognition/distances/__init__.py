"""The built-in distances. `tasks.catalogue` finds them."""
