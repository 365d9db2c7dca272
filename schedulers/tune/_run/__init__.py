"""One experiment on Ray Tune, as a back end of the engine's driver."""
