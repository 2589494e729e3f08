"""The driver, the choice of method, and the methods."""
