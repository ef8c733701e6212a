# sct train lidar --data DIR      (docs/training.md says how to fill DIR, and how the shipped weights came about)
name: lidar
licence: "Non-commercial use only (CC BY-NC-SA): trained on KITTI, SemanticKITTI, nuScenes and Astyx"
start_from: lidar
architecture:
  labels: [background, car, van, truck, pedestrian, cyclist]
train:
  - {path: kitti_train.npz, share: 0.27, balance: 0.4, augment: 0.8}
  - {path: street_train.npz, share: 0.15, balance: 0.1, augment: 0.6}
  - {path: drives_64.npz, share: 0.11, balance: 0.2, augment: 0.3}
  - {path: drives_16.npz, share: 0.05, balance: 0.25, augment: 0.2}
  - {path: sim_train.npz, share: 0.42, balance: 0.35, augment: 0.25}
validate: [kitti_val.npz, street_val.npz, other_sensors_val.npz]
schedule:
  steps: 7000
  learning_rate: 0.002
  validate_every: 7000
  keep_parent: 0.6
  heading_weights: {pedestrian: 0.4}
tuning:
  prior: {background: 1.0}  # a street has more background than the training mix
  screen_loss: 0.009
