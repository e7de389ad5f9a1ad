"""Deal with the operating system and the Python process. The files stand alone.

Read `interrupts` first, for how Ctrl-C is handled. `processes` has locks and child processes,
`packages` keeps our imports from finding a user's files, and `entry` starts the command.
"""
