# Training images that are damaged too, and what each loss and projection makes of them.
# `masked` is told which pixels are hidden, so it is the ceiling for `robust`, which is told nothing.
# pca and pixels are the controls. See docs/guides/damage.md.
name: damaged
dataset: [orl, usps, cbcl]
r: 40
seed: [0, 1]
distances: [riemannian, robust]
occlusions:
  occluded: {rectangles: 2, side: [0.1, 0.5], fill: black}
  speckle: {pixels: 0.4, fill: salt_pepper}
  texture: {square: 0.3, fill: texture}
train_occlusion: [clean, occluded, speckle, texture]
grid:
  - {algorithm: nmf, loss: [squared, robust], projection: robust}
  - {algorithm: nmf, loss: masked, projection: robust, train_occlusion: [occluded, speckle, texture]}
  - {algorithm: nmf, train_occlusion: clean}
  - {algorithm: pca, projection: robust}
  - {algorithm: pixels}
