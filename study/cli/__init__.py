"""The options that the commands share, and what they print in the terminal.

Read `console.py` first, which makes a command of a function.
"""
