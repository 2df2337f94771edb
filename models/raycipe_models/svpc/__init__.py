"""State-aware video procedural captioning (Nishimura et al., 2021)."""
