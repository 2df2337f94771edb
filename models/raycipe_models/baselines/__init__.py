"""MART and Transformer-XL (Lei et al., 2020), the models that SVPC is compared with."""
