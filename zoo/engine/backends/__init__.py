"""What differs between TensorFlow and JAX, behind `protocol.Backend`."""
