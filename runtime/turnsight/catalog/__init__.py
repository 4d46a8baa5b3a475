"""The `models` commands: pulling, describing and verifying the bundles on this machine."""
