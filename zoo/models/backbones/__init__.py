"""The families of published networks. Each is one function, which reads most of a variant off its tensors' shapes."""
