"""A deconvolution from checked inputs to a fit, on counts in memory or on disk."""
