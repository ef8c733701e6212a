name: upright
licence: Apache-2.0
architecture:
  labels: [background, car, van, truck, pedestrian, cyclist]
  upright: true
  width: 8
train: [{path: sim.npz}]
validate: [sim.npz]
schedule: {steps: 300, batch: 64, learning_rate: 0.01}
