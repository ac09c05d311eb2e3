"""SUMBT, the slot-utterance matching belief tracker of Lee, Lee and Kim (ACL 2019)."""
