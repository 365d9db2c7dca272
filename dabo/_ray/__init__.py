"""Every private name of Ray's that the project uses. Each is checked before it is relied on.

Tune's scheduler interface can pause a trial but cannot hold a new one back, see a time budget or
learn that the run has ended. Where `names.missing` finds any, the scheduler does without them.
"""
