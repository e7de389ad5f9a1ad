"""Which trials run and where: config, plan, search, workers, tracking and the commands."""
