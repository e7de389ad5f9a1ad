# The field's benchmark of lighting and occlusion: Extended Yale B, trained on subsets 1 and 2.
# It reads your copy: nmf-study launch yaleb dataset.path=CroppedYale.zip
name: yaleb
dataset:
  name: yaleb
  size: [84, 96]
  label: 'yaleB(\d+)'
  exclude: ['*Ambient*', '*.bad']
  train: ['*A+000E+00*', '*A?005E?10*', '*A?010E+00*', '*A+000E?20*', '*A?010E-20*',
          '*A?015E+20*', '*A?020E?10*', '*A?025E+00*']
  tests:
    subset3: ['*A+000E+45*', '*A+000E-35*', '*A?020E-40*', '*A?035E+15*', '*A?035E+40*',
              '*A?035E-20*', '*A?050E+00*']
    subset4: ['*A?035E+65*', '*A?050E-40*', '*A?060E?20*', '*A?070E+00*', '*A?070E+45*',
              '*A?070E-35*']
    subset5: ['*A+000E+90*', '*A?085E?20*', '*A?095E+00*', '*A?110E*', '*A?120E+00*',
              '*A?130E+20*']
algorithm: pixels  # No method here needs a basis, and the rivals are published on pixels.
distances: [robust]
classifiers: [lrc, crc, src]
occlusions:
  block: {square: [0.3, 0.6, 0.7, 0.8, 0.9], fill: texture}
  speckle: {pixels: [0.7, 0.8, 0.9], fill: noise}
