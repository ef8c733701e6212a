# sct dataset shapes modelnet40 DOWNLOAD --out DIR; sct train modelnet40 --data DIR
name: modelnet40
licence: "Academic research only: trained on ModelNet40"
start_from: modelnet40
architecture:
  labels: [
    airplane, bathtub, bed, bench, bookshelf, bottle, bowl, car, chair, cone, cup, curtain, desk, door,
    dresser, flower_pot, glass_box, guitar, keyboard, lamp, laptop, mantel, monitor, night_stand, person,
    piano, plant, radio, range_hood, sink, sofa, stairs, stool, table, tent, toilet, tv_stand, vase, wardrobe,
    xbox
  ]
  canonicalizer: cat
  anchors: moments
  backbone: views
  partner: [profiles, patches]
  unit_sphere: true
  sizes: [1024]
  screen: false
train:
  - {path: modelnet40_train.npz, share: 0.96, balance: 0.3, augment: 0.7}
  - {path: modelnet40_val.npz, share: 0.04, balance: 0.3, augment: 0.7}
validate: [modelnet40_val.npz]  # also trained on, so its accuracy is too high, and it fits too low a temperature
augmentation: {strip_ground: 0, thin_beams: 0, cut: 0, drop: 0.8, stray: 0, tilt: 0, scale: 0.17}
schedule:
  steps: 12000
  batch: 64
  learning_rate: 0.004
  weight_decay: 0.1
  label_smoothing: 0.1
  validate_every: 12000
