"""What the system does and says next: an act predictor and a response generator, after Chen et al. (2019)."""
