"""Public learning curves, from their publishers' files to curve tables. One module a publisher."""
