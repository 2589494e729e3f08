"""Methods that run on the kernel and NumPy, and compile nothing."""
