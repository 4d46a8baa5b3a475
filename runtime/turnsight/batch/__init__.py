"""Many transcripts at once: scoring them, caching the results, and counting what happened."""
