"""HyKnow: replies from tables of entities and from an FAQ, after Gao et al. (Findings of ACL 2021)."""
