# Which of ETH-80's eight kinds is an object that was never seen? Each fold leaves whole objects out.
# It reads your copy: nmf-study launch eth80 dataset.path=ETH-80.zip
name: eth80
dataset:
  name: eth80
  size: [32, 32]
  label: '([a-z]+)\d+-'   # apple1-022-090.jpg is an apple,
  group: '([a-z]+\d+)-'   # and a view of the object apple1
  folds: 10
features: colour
algorithm: [nmf, nmfsc, pca, pixels]
r: 40
s_w: 0.5
distances: [riemannian]
occlusions: {}
compare: {by: [algorithm], against: nmf}
