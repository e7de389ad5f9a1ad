# The table of Cai et al. (2011): accuracy and NMI of clustering k objects of COIL-20.
# It reads your copy: nmf-study launch coil20 dataset.path=COIL20.mat
name: coil20
dataset: {name: coil20, test_share: 0, classes: [4, 6, 8, 10, 12, 14, 16, 18, 20]}
features: unit_length
algorithm: [gnmf, nmf, pca, pixels]
r: classes
seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]   # each seed draws other objects
measures: [cluster_accuracy, nmi_max]
occlusions: {}
compare: {by: [algorithm], against: gnmf, names: {gnmf: GNMF, nmf: NMF, pca: PCA, pixels: k-means}}
