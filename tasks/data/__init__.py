"""Images and their labels: reading, preparing and splitting them."""
