"""Query rewriting: a pointer-generator that makes each user turn read alone (Rastogi et al., 2019)."""
