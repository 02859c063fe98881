"""Few-shot labelling: matches tracks against the examples of user-defined behaviour labels."""
