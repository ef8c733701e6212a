"""Making models.

`loop.train` is the entry point. A `recipe` says what to train; `batches` and `augment` feed the `trainer`, which
minimises the `loss`; `validation` picks the best weights, `calibrate` fits their scores and trust, and `package` makes
the bundle. `finetune` has all that concerns a recipe's `start_from`.
"""
