"""What DABO is compared with: other libraries' schedulers, and simpler forecasters."""

REDUCTION_FACTOR = 3
FIRST_RUNG = 1
