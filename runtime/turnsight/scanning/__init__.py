"""A person's whole history: choosing it, scoring it once, and the answers drawn from it."""
