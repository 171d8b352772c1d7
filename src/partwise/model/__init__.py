"""Parts, pair terms and features: arrays in, poses and posteriors out."""
