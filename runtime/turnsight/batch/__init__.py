"""The one way from paths to results: listing files, scoring them, the cache, and repeated turns."""
