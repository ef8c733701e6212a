# sct train lidar-parts --data DIR      (docs/training.md says how to fill DIR, and how the shipped weights came about)
name: lidar-parts
licence: "Apache-2.0: trained on simulation alone"
start_from: lidar-parts
architecture:
  labels: [background, car, van, truck, pedestrian, cyclist]
  parts:
    car: [body, wheel, cabin]
    van: [body, wheel, cabin]
    truck: [body, wheel, cabin]
    pedestrian: [head, torso, legs]
    cyclist: [rider, bicycle]
train:
  - {path: sim_train.npz, balance: 0.6, augment: 0.4}
validate: [sim_val.npz]
schedule:
  steps: 3500
  learning_rate: 0.002
  validate_every: 3500
  keep_parent: 0.5
tuning:  # real streets have more background, and more doubtful headings, than simulated ones
  prior: {background: 1.55}
  flips: 0.003
