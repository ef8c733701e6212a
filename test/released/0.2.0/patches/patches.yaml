name: patches
licence: Apache-2.0
architecture:
  labels: [background, car, van, truck, pedestrian, cyclist]
  canonicalizer: cat
  backbone: patches
  unit_sphere: true
  screen: false
  sizes: [32]
  width: 8
train: [{path: sim.npz}]
validate: [sim.npz]
schedule: {steps: 100, batch: 64, learning_rate: 0.01}
