# The experiments of Soukup and Bajla (2008): 270 trials for each seed.
name: paper
report: paper   # adds the paper's figures, and the table of its claims
dataset: [orl, usps, cbcl]
r: [25, 50, 75, 100, 125, 150, 175, 200, 225, 250]
seed: 0
grid:
  - {algorithm: nmfsc, s_w: 0.5, s_h: [0.1, 0.5, 0.9]}   # figures 5 to 7
  - {algorithm: [nmfsc, modnmf], s_w: [0.1, 0.5, 0.9]}   # figures 8 to 10
