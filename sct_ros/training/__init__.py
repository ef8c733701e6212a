"""Making models: recipes, augmentation, the training loop and calibration."""
