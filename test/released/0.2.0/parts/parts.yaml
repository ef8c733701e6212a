name: parts
licence: Apache-2.0
architecture:
  labels: [background, car, van, truck, pedestrian, cyclist]
  parts: {car: [body, wheel, cabin], van: [body], truck: [body], pedestrian: [head, torso, legs], cyclist: [rider]}
  width: 8
train: [{path: sim.npz}]
validate: [sim.npz]
schedule: {steps: 300, batch: 64, learning_rate: 0.01}
