"""The commands' options, and what the terminal shows."""
