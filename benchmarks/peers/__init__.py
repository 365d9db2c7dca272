"""Other libraries' schedulers, driven through their own interfaces."""

REDUCTION_FACTOR = 3
FIRST_RUNG = 1
