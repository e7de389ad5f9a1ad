"""The report: its page, its figures and its tables.

Read `reporting.py` first, which lists the sections. Each section has a file of its own, and
returns plain data: the `Figure` of `figures.py` and the `Table` of `tables.py`. Only `drawing.py`
and `lettering.py` use Matplotlib, and `page.py` turns the sections into HTML.
"""
