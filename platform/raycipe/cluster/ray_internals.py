"""All that Raycipe uses of Ray beyond its public API.

Any of it may be gone from another version of Ray. That costs speed or tidiness, as each function says, never the job.
"""

import json
import logging
import os
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

from raycipe.errors import UserError

log = logging.getLogger(__name__)

_REST_SECONDS = 0.1
_UNMANAGED_NODE_TYPE = re.compile(r"(node_[0-9a-f]+)?")
"""What Ray calls a node that no autoscaler can add or remove."""


@contextmanager
def _if_ray_has_it() -> Iterator[None]:
    try:
        yield
    except (ImportError, AttributeError, LookupError, TypeError, ValueError) as error:
        log.debug("Going on without a private part of Ray: %r", error)


def has_autoscaler() -> bool:
    """If Ray does not tell, it may have one, and a request that is too large waits for its time limit."""
    import ray

    with _if_ray_has_it():
        from ray.autoscaler.v2.sdk import get_cluster_status
        from ray.experimental.internal_kv import _internal_kv_get

        second = get_cluster_status(ray.get_runtime_context().gcs_address)
        first = json.loads(_internal_kv_get("__autoscaling_status") or "{}").get("autoscaler_report", {})
        types = [node.ray_node_type_name for node in second.active_nodes + second.idle_nodes]
        return not all(map(_UNMANAGED_NODE_TYPE.fullmatch, [*types, *first.get("active_nodes", ())]))
    return True


def is_draining(node_id: str) -> bool:
    """If Ray does not tell, the node's end is a death like any other."""
    with _if_ray_has_it():
        from ray._private.state import state

        return node_id in state.get_draining_nodes()
    return False


def machine_cores() -> int:
    """Ray's count heeds a container's limit."""
    with _if_ray_has_it():
        from ray._private.utils import get_num_cpus

        return max(1, int(get_num_cpus()))
    return os.cpu_count() or 1


def reread_loopback_setting() -> None:
    """Ray reads `RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER` on import, which the caller's program may have done earlier."""
    with _if_ray_has_it():
        from ray._private import ray_constants

        ray_constants.ENABLE_RAY_CLUSTER = False


def submitted_variables() -> dict[str, str]:
    """Those of the runtime environment of `ray job submit`, before connecting. If Ray does not tell, none."""
    with _if_ray_has_it():
        return json.loads(os.environ["RAY_JOB_CONFIG_JSON_ENV_VAR"])["runtime_env"]["env_vars"]
    return {}


@contextmanager
def quick_start() -> Iterator[None]:
    """For starting one node that nobody watches, without the daemons that would have nothing to do there.

    They take seconds to start, and then a little of the workers' cores. The log files are written without them.
    """
    with ExitStack() as patches:
        with _if_ray_has_it():
            from ray._private import node, services

            for daemon in ("api_server", "log_monitor", "monitor"):
                patches.enter_context(mock.patch.object(node.Node, f"start_{daemon}"))
            wait_for_node = services.get_node

            def import_and_wait(*arguments: Any, **options: Any) -> Any:
                import ray.data  # noqa: F401 (every job needs it, and Ray would sleep until the node is up)

                return wait_for_node(*arguments, **options)

            patches.enter_context(mock.patch.object(services, "get_node", import_and_wait))
        yield


def start_data_statistics_here() -> None:
    """Ray Data keeps them on the node that first asks for them, and a worker's node may go."""
    with _if_ray_has_it():
        from ray.data._internal.stats import get_or_create_stats_actor

        get_or_create_stats_actor()


def allow_long_pauses(context: Any) -> None:
    """From Ray 2.58, Ray Data takes half an hour without a result for a hang. A long video or validation is none."""
    context.execution_no_progress_timeout_s = -1


def rest_until_asked(context: Any) -> None:
    """Hold Ray Data's scheduler while the iterator, which fetches a few tables ahead, has enough.

    Left alone, it fills its memory budget and then loops without a pause, in a thread of the consumer's process.
    """
    with _if_ray_has_it():
        from ray.data._internal.execution.execution_callback import ExecutionCallback

        class RestUntilAsked(ExecutionCallback):
            def on_execution_step(self, executor: Any) -> None:
                with _if_ray_has_it():
                    _, output = executor._output_node
                    while not (output.num_waiting_consumers or executor._shutdown):
                        time.sleep(_REST_SECONDS)

        context.custom_execution_callback_classes = [RestUntilAsked]


def lean_trainer(work: Any, backend: Any, *, can_grow: bool, **configs: Any) -> Any:
    """Ray Train's `TorchTrainer`, less the helper processes that would have nothing to do but take seconds to start."""
    import ray

    with _if_ray_has_it():
        from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

        # A driver's placement groups end with it. A sweep's trial can die while the job lives on.
        is_driver = ray.get_runtime_context().get_actor_id() is None
        idle = {"DatasetsCallback", "PlacementGroupCleanerCallback"} if is_driver else {"DatasetsCallback"}

        class LeanTrainer(DataParallelTrainer):
            def _create_default_callbacks(self, *arguments: Any) -> list[Any]:
                callbacks = super()._create_default_callbacks(*arguments)
                return [callback for callback in callbacks if type(callback).__name__ not in idle]

            def _initialize_and_run_controller(self, **parts: Any) -> Any:
                if not can_grow:
                    with _if_ray_has_it():
                        _drop_resource_requests(parts["scaling_policy"])
                return super()._initialize_and_run_controller(**parts)

        return LeanTrainer(work, backend_config=backend, **configs)
    from ray.train.torch import TorchTrainer

    return TorchTrainer(work, torch_config=backend, **configs)


def _drop_resource_requests(policy: Any) -> None:
    """Ray Train would start an actor to tell the autoscaler of its workers, and wait for it, on any cluster."""
    requests = ("_send_resource_request", "_maybe_send_resource_request", "_cancel_resource_request")
    vars(policy).update(dict.fromkeys(requests, lambda: None))


def is_start_timeout(error: BaseException | None) -> bool:
    """Of Ray Train's workers. If it is not recognised, it counts as one of the run's failures."""
    return type(error).__name__ == "WorkerGroupStartupTimeoutError"


def raised_by_worker(error: BaseException) -> BaseException | None:
    """What Ray Train has wrapped, if a worker raised it. Otherwise the user reads it in Ray's longer report."""
    return getattr(error, "_base_exc", None)


def user_error_in(error: BaseException | None) -> UserError | None:
    """The innermost one, if any: Ray wraps an exception once for each process that it crosses."""
    found = None
    while error is not None:
        found = error if isinstance(error, UserError) else found
        error = getattr(error, "cause", None) or raised_by_worker(error) or error.__cause__ or error.__context__
    return found
