"""The act predictor: what the system does next, after Chen et al. (ACL 2019)."""
