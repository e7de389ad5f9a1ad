"""Which trials run and where: config, plan, search, workers, tracking and the commands."""

from study.system import packages

packages.pin()
