# A first look that needs no download: both algorithms on scikit-learn's 8 by 8 digits.
name: quick
dataset: digits
algorithm: [nmfsc, modnmf]
distances: [euclidean, diffusion, riemannian, arc, parts, robust]
occlusions:
  occluded: {rectangles: 2, side: [0.1, 0.5], fill: black}
grid:
  - {r: [8, 16, 32], s_w: [0.3, 0.7]}     # every combination is a trial
  - {r: 16, s_w: {low: 0.1, high: 0.9}}   # a range goes to Optuna
  - {algorithm: pixels}                   # the control: no factorization at all
search:
  trials: 12   # the objective defaults to the first occlusion and distance: occluded/euclidean
  repeats: 2
