"""Networks with published weights. Each file registers its own."""
