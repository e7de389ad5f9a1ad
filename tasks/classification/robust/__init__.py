"""The `robust` recogniser, which compares images and discounts what no class explains.

Read `scoring.py` first. It adds up four terms, each of which has a file: `templates.py` compares
small patches, `detail.py` the finest texture, `palettes.py` the colours, and `speckle.py` single
pixels. `features.py` and `kernels.py` serve the patches, and `gallery.py` serves all four.

``python -m benchmarks ablation`` measures what each part is worth.
"""
