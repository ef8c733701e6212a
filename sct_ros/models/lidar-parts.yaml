# sct train lidar-parts --data DIR      (docs/training.md says how to fill DIR)
name: lidar-parts
licence: "Apache-2.0: trained on simulation alone"
architecture:
  labels: [background, car, van, truck, pedestrian, cyclist]
  parts:
    car: [body, wheel, cabin]
    van: [body, wheel, cabin]
    truck: [body, wheel, cabin]
    pedestrian: [head, torso, legs]
    cyclist: [rider, bicycle]
train:
  - {path: sim_train.npz, balance: 0.75, augment: 0.4}  # sct simulate --scans 4000 --seed 0
validate: [sim_val.npz]  # sct simulate --scans 100 --seed 1
schedule:
  steps: 9000
  learning_rate: 0.005
  validate_every: 3000
tuning:  # real streets have more background, and more doubtful headings, than simulated ones
  prior: {background: 1.8}
  flips: 0.003
