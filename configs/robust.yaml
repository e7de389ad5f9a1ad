# Recognition that discounts what is hidden, beside the paper's Riemannian distance.
# pca and pixels show what the factorization adds. r and s_w were chosen on validation images.
name: robust
dataset: [orl, usps, cbcl]
algorithm: [nmfsc, pca, pixels]
r: 150
s_w: 0.5
seed: [0, 1, 2, 3, 4]
distances: [robust, riemannian]
occlusions:
  # The paper's two rectangles, in each fill.
  occluded: {rectangles: 2, side: [0.1, 0.5], fill: black}
  white: {rectangles: 2, side: [0.1, 0.5], fill: white}
  gray: {rectangles: 2, side: [0.1, 0.5], fill: gray}
  noise: {rectangles: 2, side: [0.1, 0.5], fill: noise}
  texture: {rectangles: 2, side: [0.1, 0.5], fill: texture}
  # One square of an unrelated picture, over a growing share of the image.
  square10: {square: 0.1, fill: texture}
  square20: {square: 0.2, fill: texture}
  square30: {square: 0.3, fill: texture}
  square40: {square: 0.4, fill: texture}
  square50: {square: 0.5, fill: texture}
  square60: {square: 0.6, fill: texture}
