"""The full posterior: PyMC distributions and models, the Gibbs sampler, and what is read off the draws."""
