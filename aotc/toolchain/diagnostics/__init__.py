"""From a compiler's complaints to errors with a place, a cause and a remedy."""
