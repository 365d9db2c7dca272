"""Who runs, pauses or stops. `search.Search` is the one entrance."""
