"""Item response functions, the likelihood kernels and the estimator. Inputs and outputs are arrays."""
