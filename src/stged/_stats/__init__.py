"""The downstream methods: arrays in, arrays out."""
