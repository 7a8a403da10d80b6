"""The operations of neural networks: activations, convolution, pooling, normalisation and losses."""
