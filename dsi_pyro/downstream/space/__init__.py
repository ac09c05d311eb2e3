"""SPACE (He et al., 2022): one Transformer, adapted to a corpus, that reads turns and writes replies."""
