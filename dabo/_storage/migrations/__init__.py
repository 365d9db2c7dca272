"""What earlier releases stored, in the terms of this one. Nothing else knows their formats."""
