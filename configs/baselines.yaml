# The paper's two algorithms beside the methods that it compares itself with, and two controls.
name: baselines
dataset: [orl, usps, cbcl]
r: [25, 50, 100]
distances: [euclidean, diffusion, riemannian, arc, l1, cosine, parts]
grid:
  - {algorithm: [nmfsc, modnmf], s_w: [0.5, 0.9]}   # `parts` needs sparse basis images
  - {algorithm: [nmf, lnmf, pnmf, seminmf, pca, pixels]}
  - {algorithm: nsnmf, theta: 0.5}
  - {algorithm: nmf, projection: nnls}   # Guillamet and Vitrià's codes
