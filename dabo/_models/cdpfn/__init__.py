"""CD-PFN: extrapolates one curve."""
