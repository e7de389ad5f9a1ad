"""A pool of workers on Ray. Read `actors` first: it decides which worker does what.

Each worker is a Ray actor (`actor`), and `driver` makes all the calls to Ray.

Ray reads its settings on import, takes over signals, and exits the process when its cluster is
lost. That would harm a notebook. So the driver lives in a child process, which `relay` starts and
talks to, unless the caller has started Ray already.
"""
