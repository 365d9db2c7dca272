"""The everyday suite: one module a family of workloads, and what the families share."""
