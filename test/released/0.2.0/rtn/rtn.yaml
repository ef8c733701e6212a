name: rtn
licence: Apache-2.0
architecture:
  labels: [background, car, van, truck, pedestrian, cyclist]
  canonicalizer: rtn
  rtn: {interval: 90}
  backbone: dgcnn
  screen: false
  sizes: [24]
  width: 8
train: [{path: sim.npz}]
validate: [sim.npz]
schedule: {steps: 60, batch: 64, learning_rate: 0.01}
