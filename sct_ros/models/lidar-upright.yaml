# sct train lidar-upright --data DIR      (docs/training.md says how to fill DIR, and how the shipped weights came about)
name: lidar-upright
licence: "Non-commercial use only (CC BY-NC-SA): trained on KITTI, SemanticKITTI, nuScenes and Astyx"
start_from: lidar-upright
architecture:
  upright: true
  viewpoint: true
  labels: [background, car, van, truck, pedestrian, cyclist]
train:
  - {path: kitti_train.npz, share: 0.24, balance: 0.4, augment: 0.8}
  - {path: street_train.npz, share: 0.14, balance: 0.1, augment: 0.6}
  - {path: drives_64.npz, share: 0.14, balance: 0.2, augment: 0.3}
  - {path: drives_16.npz, share: 0.06, balance: 0.25, augment: 0.2}
  - {path: sim_train.npz, share: 0.36, balance: 0.6, augment: 0.3}
validate: [kitti_val.npz, street_val.npz, other_sensors_val.npz]
augmentation: {recede: 0.2}
schedule:
  steps: 6000
  seed: 6
  learning_rate: 0.0015
  validate_every: 6000
  keep_parent: 0.4
  heading_weights: {pedestrian: 0.4}
tuning:
  prior: {background: 1.0}  # a street has more background than the training mix
  screen_loss: 0.0005
