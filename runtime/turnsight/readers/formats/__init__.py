"""One reader for each agent's transcript format."""
