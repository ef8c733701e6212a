# sct train lidar --data DIR      (docs/training.md says how to fill DIR)
name: lidar
licence: >-
  Non-commercial use only (CC BY-NC-SA): trained on KITTI, SemanticKITTI and nuScenes
architecture:
  labels: [background, car, van, truck, pedestrian, cyclist]
train:
  - {path: kitti_train.npz, share: 0.3, balance: 0.4}
  - {path: street_train.npz, share: 0.2, balance: 0.15, augment: 0.6}
  - {path: sim_train.npz, share: 0.5, balance: 0.6, augment: 0.3}
validate: [kitti_val.npz, street_val.npz, other_sensors_val.npz]
schedule:
  steps: 3000
  heading_weights: {pedestrian: 0.4}
