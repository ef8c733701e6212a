# What `sct reproduce` runs, the most important first. `paper` holds the published figures: SCT is Liu et al., RTN is Deng et al.
shared:
  - &classes
    paper: {epochs: 290, width: 64}
    small: {epochs: 12, width: 16, points: 256, batch: 64}
  - &one_backbone
    paper: {epochs: 290, width: 64}
    small: {epochs: 12, width: 16, points: 256, batch: 64, architecture: {backbone: pointnet}}
  - &parts
    paper: {epochs: 200, width: 64}
    small: {epochs: 6, width: 16, points: 512}
  - &nr {NR/NR: {test: none}, NR/AR: {}}
  - &both [accuracy, class_accuracy]
  - &so3 {"SO(3)": {train: any, figures: *both}}
  - &miou
    NR/NR: {test: none, figures: [part_miou]}
    NR/AR: {figures: [part_miou]}
    AR/AR: {train: any, figures: [part_miou]}
  - &pointnet {canonicalizer: tnet, backbone: pointnet}
  - &pointnet2 {canonicalizer: none, backbone: pointnet2}
  - &dgcnn {canonicalizer: none, backbone: dgcnn}
  - &tnet_dgcnn {canonicalizer: tnet, backbone: dgcnn}
  - &spidercnn {canonicalizer: none, backbone: spidercnn}
  - &sct {canonicalizer: cat-fa-paper, backbone: dgcnn}
  - &rtn {canonicalizer: rtn, backbone: dgcnn}

tables:
  shipped:
    title: The bundle modelnet40 under arbitrary rotation, instance / class accuracy (SCT, figure 10)
    data: modelnet40
    budgets: {paper: {epochs: 0, width: 0}, small: {epochs: 0, width: 0}}
    columns:
      1,024 points: {figures: *both}
      "768": {points: 768, figures: *both}
      "512": {points: 512, figures: *both}
      "256": {points: 256, figures: *both}
    rows:
      modelnet40: {bundle: modelnet40, paper: {"1,024 points": "89.3"}}

  neighbourhoods:
    title: Canonicalizers before a DGCNN, on shapes with common headings (SCT, tables I and VI; RTN, tables 1 to 3)
    data: modelnet40-aligned
    budgets:
      paper: {epochs: 290, rtn_epochs: 290, width: 64}
      small:
        {epochs: 18, rtn_epochs: 160, width: 16, points: 256, batch: 64, learning_rate: 0.006,
         architecture: {rtn: {branches: global, width: 32}}}
    architecture: {backbone: dgcnn}
    columns:
      upright: {test: none}
      rotated: {}
      Chamfer: {figures: [chamfer_before, chamfer_after]}
      whole rotation / up (°): {figures: [angle, up_angle]}
    rows:
      none: {architecture: {canonicalizer: none}, paper: {upright: "92.9", rotated: "20.6"}}
      RTN: {architecture: {canonicalizer: rtn}, paper: {rotated: "90.2", Chamfer: 0.19 / 0.09}}
      CAT + FA: {architecture: {canonicalizer: cat-fa-paper}, paper: {upright: "89.3", rotated: "89.3"}}
      CAT: {architecture: {canonicalizer: cat}, paper: {rotated: "88.8"}}
      DR: {architecture: {canonicalizer: dr}, paper: {rotated: "85.1"}}
      CAT on moments: {architecture: {canonicalizer: cat, anchors: moments}}
      CAT on moments + our FA: {architecture: {canonicalizer: cat-fa}}
      T-Net: {architecture: {canonicalizer: tnet}, augmentation: {rotation: any}, paper: {rotated: "88.7"}}

  rtn-soft:
    title: RTN alone with soft labels, on shapes with common headings (RTN, table 2)
    data: modelnet40-aligned
    budgets:
      paper: {epochs: 290, width: 64}
      small: {epochs: 20, rtn_epochs: 140, width: 24, batch: 64, learning_rate: 0.006}
    architecture: {backbone: pointnet, rtn: {branches: global, key_points: uniform, label_spread: 15}}
    columns:
      Chamfer: {figures: [chamfer_before, chamfer_after]}
      whole rotation / up (°): {figures: [angle, up_angle]}
    rows:
      RTN: {architecture: {canonicalizer: rtn}, aligner_alone: true, paper: {Chamfer: 0.19 / 0.09}}

  rtn-aligned:
    title: RTN alone, on the six classes of ModelNet40 that are best aligned as released (RTN, table 2)
    data: modelnet6
    budgets:
      paper: {epochs: 290, width: 64}
      small:
        {epochs: 20, rtn_epochs: 460, width: 32, points: 512, batch: 64, learning_rate: 0.006,
         architecture: {rtn: {branches: global}}}
    architecture: {backbone: pointnet}
    columns:
      Chamfer: {figures: [chamfer_before, chamfer_after]}
      whole rotation / up (°): {figures: [angle, up_angle]}
    rows:
      RTN: {architecture: {canonicalizer: rtn}, aligner_alone: true, paper: {Chamfer: 0.19 / 0.09}}

  vehicles:
    title: Median angular errors on the simulator's vehicles
    data: vehicles
    budgets:
      paper: {epochs: 290, width: 64}
      small: {epochs: 40, rtn_epochs: 120, width: 16, points: 256, batch: 64, architecture: {rtn: {branches: global}}}
    architecture: {backbone: pointnet}
    columns:
      whole rotation / up (°): {figures: [angle, up_angle]}
      Chamfer: {figures: [chamfer_before, chamfer_after]}
    rows:
      FA alone, on its 64 training shapes:
        data: few-vehicles
        architecture: {canonicalizer: cat-fa-paper}
        augment: false
        schedule: {steps: 1000, aligner_steps: 1000}
      CAT + FA: {architecture: {canonicalizer: cat-fa-paper}}
      FA alone: {architecture: {canonicalizer: cat-fa-paper}, aligner_alone: true}
      FA alone, after CAT on moments: {architecture: {canonicalizer: cat-fa-paper, anchors: moments}, aligner_alone: true}
      RTN: {architecture: {canonicalizer: rtn}, aligner_alone: true}
      CAT on moments + our FA: {architecture: {canonicalizer: cat-fa}}

  canonicalizers:
    title: Canonicalizers on one backbone, instance accuracy (SCT, tables I and VI; RTN, tables 1 and 3)
    data: modelnet40
    budgets: *one_backbone
    architecture: {backbone: dgcnn}
    columns: {<<: *nr, AR/AR: {train: any}}
    rows:
      none: {architecture: {canonicalizer: none}, paper: {NR/NR: "92.9", NR/AR: "20.6"}}
      T-Net: {architecture: {canonicalizer: tnet}, paper: {NR/NR: "92.4", AR/AR: "88.7"}}
      DR: {architecture: {canonicalizer: dr}, paper: {NR/AR: "85.1"}}
      CAT: {architecture: {canonicalizer: cat}, paper: {NR/AR: "88.8"}}
      CAT + FA: {architecture: {canonicalizer: cat-fa-paper}, paper: {NR/NR: "89.3", NR/AR: "89.3"}}
      CAT on moments: {architecture: {canonicalizer: cat, anchors: moments}}
      CAT on moments + our FA: {architecture: {canonicalizer: cat-fa}}
      RTN: {architecture: {canonicalizer: rtn}, paper: {AR/AR: "90.2"}}

  alignment:
    title: Chamfer distance before / after alignment, and median angular errors (RTN, table 2)
    data: modelnet40
    budgets: *one_backbone
    architecture: {backbone: dgcnn}
    columns:
      Chamfer: {figures: [chamfer_before, chamfer_after]}
      whole rotation / up (°): {figures: [angle, up_angle]}
    rows:
      CAT: {architecture: {canonicalizer: cat}}
      CAT + FA: {architecture: {canonicalizer: cat-fa-paper}}
      CAT on moments + our FA: {architecture: {canonicalizer: cat-fa}}
      RTN: {architecture: {canonicalizer: rtn}, paper: {Chamfer: 0.19 / 0.09}}
      RTN on ShapeNetPart: {data: shapenetpart, architecture: {canonicalizer: rtn}, paper: {Chamfer: 0.21 / 0.08}}

  cars:
    title: Parts of the 158 ShapeNet cars, mIoU
    data: shapenet-cars
    budgets:
      paper: {epochs: 1000, width: 64, batch: 16}
      small: {epochs: 150, width: 16, points: 512, batch: 16, architecture: {backbone: pointnet}}
    architecture: {backbone: dgcnn}
    columns: {<<: *miou, "median error, rotated (°)": {figures: [angle]}}
    rows:
      none: {architecture: {canonicalizer: none}}
      CAT + FA: {architecture: {canonicalizer: cat-fa-paper}}
      CAT on moments + our FA: {architecture: {canonicalizer: cat-fa}}
      RTN: {architecture: {canonicalizer: rtn}}

  lambda:
    title: The weight of FA's loss, instance accuracy (SCT, table VII)
    data: modelnet40
    budgets: *one_backbone
    architecture: *sct
    columns: {NR/AR: {}, median error (°): {figures: [angle]}}
    rows:
      "0.001": {schedule: {alignment_weight: 0.001}, paper: {NR/AR: "89.0"}}
      "0.008": {schedule: {alignment_weight: 0.008}, paper: {NR/AR: "89.1"}}
      "0.01": {paper: {NR/AR: "89.3"}}
      "0.02": {schedule: {alignment_weight: 0.02}, paper: {NR/AR: "89.1"}}

  branches:
    title: RTN's branches, instance / class accuracy (RTN, table 5)
    data: modelnet40
    budgets: *one_backbone
    architecture: *rtn
    columns: *so3
    rows:
      global: {architecture: {rtn: {branches: global}}, paper: {"SO(3)": 89.7 / 85.1}}
      local: {architecture: {rtn: {branches: local}}, paper: {"SO(3)": 89.6 / 85.8}}
      both: {paper: {"SO(3)": 90.2 / 86.5}}

  intervals:
    title: RTN's interval, instance / class accuracy (RTN, table 6, whose four intervals give 89.5 to 90.2)
    data: modelnet40
    budgets:
      paper: {epochs: 290, width: 64}
      small: {epochs: 12, width: 16, points: 256, batch: 64, architecture: {backbone: pointnet, rtn: {branches: global}}}
    architecture: *rtn
    columns: *so3
    rows:
      20°: {architecture: {rtn: {interval: 20}}}
      30°: {paper: {"SO(3)": 90.2 / 86.5}}
      45°: {architecture: {rtn: {interval: 45}}}
      60°: {architecture: {rtn: {interval: 60}}}

  density:
    title: Fewer points at test time, instance accuracy under rotation (SCT, figure 10)
    data: modelnet40
    budgets:
      paper: {epochs: 290, width: 64}
      small: {epochs: 6, width: 16, batch: 64, architecture: {backbone: pointnet}}
    architecture: *sct
    columns: {"1,024 points": {}, "768": {points: 768}, "512": {points: 512}, "256": {points: 256}}
    rows:
      CAT + FA: {paper: {"1,024 points": "89.3"}}

  sct-modelnet40:
    title: ModelNet40, instance accuracy (SCT, table III)
    data: modelnet40
    budgets: *classes
    columns: *nr
    rows:
      PointNet: {architecture: *pointnet, paper: {NR/NR: "89.2", NR/AR: "12.5"}}
      PointNet++: {architecture: *pointnet2, paper: {NR/NR: "90.6", NR/AR: "21.4"}}
      DGCNN: {architecture: *dgcnn, paper: {NR/NR: "92.9", NR/AR: "20.6"}}
      SCT: {architecture: *sct, paper: {NR/NR: "89.3", NR/AR: "89.3"}}

  sct-scanobjectnn:
    title: ScanObjectNN without background, instance accuracy (SCT, table IV)
    data: scanobjectnn
    budgets: *classes
    columns: *nr
    rows:
      PointNet: {architecture: *pointnet, paper: {NR/NR: "79.8", NR/AR: "24.9"}}
      PointNet++: {architecture: *pointnet2, paper: {NR/NR: "85.5", NR/AR: "26.9"}}
      DGCNN: {architecture: *dgcnn, paper: {NR/NR: "86.2", NR/AR: "27.2"}}
      SCT: {architecture: *sct, paper: {NR/NR: "82.5", NR/AR: "82.5"}}

  sct-shapenetpart:
    title: ShapeNetPart, mIoU (SCT, table V)
    data: shapenetpart
    budgets: *parts
    columns: *miou
    rows:
      PointNet: {architecture: *pointnet, paper: {NR/NR: "83.2", NR/AR: "31.3", AR/AR: "50.7"}}
      PointNet++: {architecture: *pointnet2, paper: {NR/NR: "84.6", NR/AR: "36.7", AR/AR: "58.0"}}
      DGCNN: {architecture: *tnet_dgcnn, paper: {NR/NR: "84.7", NR/AR: "43.8", AR/AR: "62.7"}}
      SCT: {architecture: *sct, paper: {NR/NR: "81.4", NR/AR: "81.4", AR/AR: "81.4"}}

  rtn-freedom:
    title: Degrees of rotational freedom, instance / class accuracy (RTN, table 1)
    data: modelnet40
    budgets: *classes
    columns:
      SO(0): {test: none, figures: *both}
      SO(1): {train: z, test: z, figures: *both}
      SO(3): {train: any, figures: *both}
    rows:
      PointNet: {architecture: *pointnet, paper: {SO(0): 89.1 / 85.9, SO(1): 88.1 / 85.2, SO(3): 84.4 / 79.9}}
      PointNet++: {architecture: *pointnet2, paper: {SO(0): 90.6 / 86.8, SO(1): 89.9 / 86.2, SO(3): 85.7 / 80.6}}
      DGCNN: {architecture: *tnet_dgcnn, paper: {SO(0): 92.4 / 90.2, SO(1): 91.4 / 88.8, SO(3): 88.7 / 84.4}}
      SpiderCNN: {architecture: *spidercnn, paper: {SO(0): 91.5 / 87.8, SO(1): 90.2 / 87.8, SO(3): 83.9 / 78.7}}

  rtn-modelnet40:
    title: ModelNet40 with and without RTN, instance / class accuracy (RTN, table 3)
    data: modelnet40
    budgets: *classes
    columns: *so3
    rows:
      PointNet: {architecture: *pointnet, paper: {SO(3): 84.4 / 79.9}}
      PointNet++: {architecture: *pointnet2, paper: {SO(3): 85.7 / 80.6}}
      DGCNN: {architecture: *tnet_dgcnn, paper: {SO(3): 88.7 / 84.4}}
      SpiderCNN: {architecture: *spidercnn, paper: {SO(3): 84.0 / 78.7}}
      RTN + PointNet: {architecture: {<<: *rtn, backbone: pointnet}, paper: {SO(3): 86.0 / 81.0}}
      RTN + PointNet++: {architecture: {<<: *rtn, backbone: pointnet2}, paper: {SO(3): 87.4 / 82.7}}
      RTN + DGCNN: {architecture: *rtn, paper: {SO(3): 90.2 / 86.5}}
      RTN + SpiderCNN: {architecture: {<<: *rtn, backbone: spidercnn}, paper: {SO(3): 86.6 / 82.4}}

  rtn-shapenetpart:
    title: ShapeNetPart with and without RTN, mIoU / point accuracy (RTN, table 4)
    data: shapenetpart
    budgets: *parts
    columns: {SO(3): {train: any, figures: [part_miou, point_accuracy]}}
    rows:
      PointNet: {architecture: *pointnet, paper: {SO(3): 79.1 / 90.6}}
      PointNet++: {architecture: *pointnet2, paper: {SO(3): 75.4 / 88.4}}
      DGCNN: {architecture: *tnet_dgcnn, paper: {SO(3): 78.9 / 90.8}}
      SpiderCNN: {architecture: *spidercnn, paper: {SO(3): 74.5 / 87.9}}
      RTN + PointNet: {architecture: {<<: *rtn, backbone: pointnet}, paper: {SO(3): 80.1 / 91.2}}
      RTN + PointNet++: {architecture: {<<: *rtn, backbone: pointnet2}, paper: {SO(3): 80.0 / 91.0}}
      RTN + DGCNN: {architecture: *rtn, paper: {SO(3): 82.8 / 92.6}}
      RTN + SpiderCNN: {architecture: {<<: *rtn, backbone: spidercnn}, paper: {SO(3): 80.1 / 90.7}}
