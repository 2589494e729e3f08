"""Methods in JAX, which work under `jit` and `vmap`, on any device and with any formula."""
