"""The deconvolution models: arrays in, arrays out."""
