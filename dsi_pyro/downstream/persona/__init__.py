"""BoB (Song et al., 2021): replies that keep to stated facts, and a check of logged replies against them."""
