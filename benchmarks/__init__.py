"""How schedulers and forecasts are judged: tables, replay, peers and metrics."""
