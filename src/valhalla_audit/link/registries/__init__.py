"""Join operators to kernels through the registries and schema files that templates describe."""
