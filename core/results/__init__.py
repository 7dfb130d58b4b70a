"""The one way to a result: read it from the store, or compute it here, in the background or on a cluster."""
