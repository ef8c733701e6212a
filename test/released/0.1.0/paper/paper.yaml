name: paper
licence: Apache-2.0
architecture: {labels: [background, car, van, truck, pedestrian, cyclist], width: 8, alignment: paper, screen: false, sizes: [16]}
train: [{path: sim.npz}]
validate: [sim.npz]
schedule: {steps: 20, batch: 32}
