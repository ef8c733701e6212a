# sct train lidar-open --data DIR      (docs/training.md says how to fill DIR, and how the shipped weights came about)
name: lidar-open
licence: "Apache-2.0: trained on simulation alone"
start_from: lidar-parts
architecture:
  labels: [background, car, van, truck, pedestrian, cyclist]
train:
  - {path: sim_train.npz, balance: 0.4, augment: 0.4}
validate: [sim_val.npz]
schedule: {steps: 6000, learning_rate: 0.003, validate_every: 6000, heading_weights: {pedestrian: 0.4}}
tuning: {prior: {background: 1.0}, flips: 0.003, screen_loss: 0.009}
