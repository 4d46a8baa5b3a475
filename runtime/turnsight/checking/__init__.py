"""The CI gate: settings and a bundle make a policy, which judges each transcript's final boundary."""
