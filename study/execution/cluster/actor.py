"""The Ray actor. It runs on nodes that are sent only `study` and `tasks`, so it imports little."""

from collections.abc import Mapping

import ray

from study.execution.worker import Worker


class Actor(Worker):
    def start(self, sources: Mapping[str, str], environment: Mapping[str, str]) -> str:
        """Prepare, and return the node's name."""
        return f"{self.prepare(sources, environment)} ({ray.util.get_node_ip_address()})"
