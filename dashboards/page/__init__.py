"""The report as HTML, and its tables as CSV and LaTeX."""
