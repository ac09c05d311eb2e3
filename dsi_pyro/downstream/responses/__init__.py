"""The response generator: what the system says for given acts, after Chen et al. (ACL 2019)."""
