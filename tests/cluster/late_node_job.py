"""A job whose pool starts on the one node that is up, and stays busy until an actor has run on another."""

import json
import time

import ray

from raycipe.cluster.actors import map_on_actors
from raycipe.cluster.connection import connect
from raycipe.cluster.reservation import Reservation


def worker(device):
    return lambda item: time.sleep(0.3) or ray.get_runtime_context().get_node_id()


if __name__ == "__main__":
    nodes = set()
    with connect():
        Reservation(1, 0).wait_for(1, 1)
        for node in map_on_actors(worker, (), range(400), workers=2, gpus_per_worker=0):
            nodes.add(node)
            if len(nodes) == 2:
                break
    print(json.dumps({"nodes": len(nodes)}))
