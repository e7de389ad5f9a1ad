"""Ray, behind a pool of workers. Ray reads its settings on import, so `session` comes first."""
