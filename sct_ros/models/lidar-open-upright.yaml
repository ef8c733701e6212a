# sct train lidar-open-upright --data DIR      (docs/training.md says how to fill DIR, and how the shipped weights came about)
name: lidar-open-upright
licence: "Apache-2.0: trained on simulation alone"
start_from: lidar-open-upright
architecture:
  upright: true
  viewpoint: true
  labels: [background, car, van, truck, pedestrian, cyclist]
train:
  - {path: sim_train.npz, balance: 0.45, augment: 0.8}
validate: [sim_val.npz]
schedule:
  steps: 7000
  seed: 2
  learning_rate: 0.002
  validate_every: 7000
  keep_parent: 0.7
  heading_weights: {pedestrian: 0.4}
tuning: {prior: {background: 1.2}, flips: 0.003}
