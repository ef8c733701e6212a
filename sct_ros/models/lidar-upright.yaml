# sct train lidar-upright --data DIR      (docs/training.md says how to fill DIR)
name: lidar-upright
licence: "Non-commercial use only (CC BY-NC-SA): trained on KITTI, SemanticKITTI and nuScenes"
architecture:
  upright: true
  labels: [background, car, van, truck, pedestrian, cyclist]
train:
  - {path: kitti_train.npz, share: 0.27, balance: 0.35, augment: 0.8}
  - {path: street_train.npz, share: 0.2, balance: 0.1, augment: 0.6}
  - {path: sim_train.npz, share: 0.53, balance: 0.35, augment: 0.3}  # sct simulate --scans 4000 --seed 0
validate: [kitti_val.npz, street_val.npz, other_sensors_val.npz]
schedule:
  steps: 20000
  learning_rate: 0.004
  validate_every: 4000
  heading_weights: {pedestrian: 0.4}
tuning:
  prior: {background: 2.2}  # a street has more background than the training mix
  screen_loss: 0.0015
