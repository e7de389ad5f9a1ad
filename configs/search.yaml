# Optuna looks for the sparseness that best recognises occluded validation images.
name: search
dataset: [orl, usps, cbcl]
algorithm: [nmfsc, modnmf]
r: [25, 50, 100]
s_w: {low: 0.1, high: 0.9}
s_h: {low: 0.1, high: 0.9}   # modnmf has no s_h, and ignores this
search:
  trials: 20   # for each dataset, algorithm and r
  # objective: occluded/euclidean   # by default, the first occlusion and the first distance
