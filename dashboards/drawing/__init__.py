"""Turn descriptions of figures into PDF and PNG files, with Matplotlib."""
