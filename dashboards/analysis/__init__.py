"""Rankings and statistics: tables in, tables out."""
