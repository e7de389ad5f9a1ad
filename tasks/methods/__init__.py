"""How methods declare themselves, and the catalogue that finds them."""
