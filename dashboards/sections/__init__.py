"""The sections of the report. Each turns trials into tables and descriptions of figures."""
