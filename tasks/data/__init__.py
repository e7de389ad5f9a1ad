"""Read images and their labels, bring them to one size and scale, and split them.

Read `sources.py` first. Its `load` takes a `Source` (in `description.py`) through three steps:

1. A reader lists what the data holds as an `Inventory`. The readers are `folders.py`, `arrays.py`,
   `row_tables.py` and `databases.py`.
2. `selection.py` decides each image's class, group and set. It acts on what the data or the config
   states, and asks about anything that could mean two things.
3. `decoding.py` and `preparation.py` turn the chosen images into numbers from 0 to 1, and
   `assembly.py` makes the `Dataset`, which `dataset.py` splits for each seed.
"""
