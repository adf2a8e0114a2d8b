"""Each private name of Ray that we rely on, with the feature that is lost if a release drops it.

For a hook, the first name is the one that is patched, and the others are read inside the hook.
`otel-tune doctor` checks them all.
"""

import re
import sys

import ray

from otel_tune.util.capability import Capability

OLDEST_RAY = (2, 10)

_CONTROLLER = "ray.tune.execution.tune_controller:TuneController."
_ACTORS = "ray.air.execution._internal.actor_manager:RayActorManager."
_EVENTS = "ray.air.execution._internal.event_manager:RayEventManager."
_SCHEDULERS = "ray.tune.schedulers:"
_TUNER = "ray.tune.impl.tuner_internal:TunerInternal."
_TRAINABLE = "ray.tune.trainable.trainable:Trainable."
# Later releases' `GcsClient` hands every call on to one of the other two.
_GCS_CLASSES = ("InnerGcsClient", "NewGcsClient")
_GCS = "ray._raylet:{}.".format(
    next(
        (name for name in _GCS_CLASSES if hasattr(sys.modules.get("ray._raylet"), name)),
        "GcsClient",
    )
)
_ACTOR_MANAGER = _CONTROLLER + "_actor_manager"
_LIVE_ACTORS = _ACTORS + "_live_actors_to_ray_actors_resources"


def is_too_old() -> bool:
    return tuple(map(int, re.findall(r"\d+", ray.__version__)[:2])) < OLDEST_RAY


# The run

BEGIN = Capability("everything", _CONTROLLER + "setup_experiments", _CONTROLLER + "_storage")
STEP = Capability("the ending of a run that is interrupted twice", _CONTROLLER + "step")
END = Capability("the closing summary", _CONTROLLER + "cleanup")
PLUGINS = Capability(
    "the time of searchers, schedulers, stoppers and callbacks",
    *(_CONTROLLER + name for name in ("_search_alg", "_scheduler_alg", "_stopper", "_callbacks")),
    "ray.tune.callback:CallbackList._callbacks",
)
WRAPPED_PLUGINS = Capability(
    "the names of schedulers and stoppers inside Tune's wrappers",
    "ray.tune.schedulers:ResourceChangingScheduler._base_scheduler",
    "ray.tune.stopper:CombinedStopper._stoppers",
    "ray.tune.stopper:FunctionStopper._fn",
)
SETTINGS = Capability(
    "the objective, and advice that depends on the experiment's settings",
    *(_CONTROLLER + name for name in ("_metric", "_max_pending_trials", "_reuse_actors")),
    *(_CONTROLLER + name for name in ("_fail_fast", "_trial_checkpoint_config")),
    *(_CONTROLLER + name for name in ("_buffer_length", "_buffer_min_time_s")),
    _CONTROLLER + "_checkpoint_period",
    "ray.tune.schedulers:PopulationBasedTraining._perturbation_interval",
    "ray.tune.search:Searcher._mode",
    needs=(PLUGINS,),
)
EARLY_STOPPING = Capability(
    "whether a scheduler can stop trials early",
    *(_SCHEDULERS + f"AsyncHyperBandScheduler.{name}" for name in ("_time_attr", "_max_t")),
    _SCHEDULERS + "AsyncHyperBandScheduler._brackets",
    "ray.tune.schedulers.async_hyperband:_Bracket._rungs",
    *(_SCHEDULERS + f"HyperBandScheduler.{name}" for name in ("_time_attr", "_max_t_attr")),
    *(_SCHEDULERS + f"MedianStoppingRule.{name}" for name in ("_time_attr", "_grace_period")),
    needs=(SETTINGS,),
)
FUNCTIONS = Capability(
    "advice that is for function trainables",
    "ray.tune.trainable.function_trainable:FunctionTrainable._trainable_func",
)
TRAINABLE_SIZE = Capability(
    "the finding that a trainable has captured data",
    *(
        f"ray.tune.registry:{name}"
        for name in ("_make_key", "_global_registry", "_internal_kv_get")
    ),
)
BUILDING_A_TUNER = Capability("time spent building a Tuner", _TUNER + "_validate_trainable")
FITTING_A_TUNER = Capability("time spent copying the search space", _TUNER + "fit")
PREPARING_A_RUN = Capability(
    "the driver's time before its loop",
    "ray.tune.tune:create_resolvers_map",
    "ray.tune.tune:_ray_auto_init",
)
_NO_WARNING = "the warning that Ray Client runs the experiment elsewhere"
CLIENT_RUN = Capability(_NO_WARNING, "ray.tune.tune:_prepare_progress_reporter_for_ray_client")
CLIENT_TUNER = Capability(_NO_WARNING, "ray.tune.tuner:_prepare_progress_reporter_for_ray_client")
WORKER_MODE = Capability(
    "trainables that run with no Tuner", "ray._private.worker:global_worker.mode"
)
STANDALONE = Capability(
    "trainables that run with no Tuner",
    *(_TRAINABLE + name for name in ("__init__", "train", "save", "restore", "stop")),
    needs=(WORKER_MODE,),
)

# The driver's loop

WAITING = Capability(
    "the driver's idle time",
    _ACTORS + "next",
    _ACTOR_MANAGER,
    _LIVE_ACTORS,
    _ACTORS + "_pending_actors_to_attrs",
)
ASKING_THE_SEARCHER = Capability(
    "time spent waiting for a searcher", _CONTROLLER + "_update_trial_queue", needs=(PLUGINS,)
)
FETCHING = Capability(
    "time spent fetching results",
    _EVENTS + "resolve_future",
)
SNAPSHOTS = Capability("experiment snapshots", _CONTROLLER + "checkpoint")
CREATING_TRIALS = Capability(
    "the split between a searcher's time and Tune's",
    "ray.tune.search.search_generator:_create_trial_from_spec",
)
PROGRESS = Capability("time spent printing progress", "ray.tune.tune:_report_progress")
AIR_PROGRESS = Capability("time spent printing progress", "ray.tune.tune:_report_air_progress")

# Trials

TRIALS = Capability(
    "trials", _CONTROLLER + "add_trial", "ray.tune.experiment.trial:Trial.run_metadata"
)
STATUSES = Capability("trial statuses", _CONTROLLER + "_set_trial_status", needs=(TRIALS,))
PAUSES = Capability(
    "the difference between a pause and an end", _CONTROLLER + "_schedule_trial_pause"
)
RETRIES = Capability("the difference between a retry and an end", _CONTROLLER + "_try_recover")
FAILURES = Capability(
    "failures under fail_fast",
    _CONTROLLER + "_trial_task_failure",
    _CONTROLLER + "_fail_fast",
    needs=(TRIALS,),
)

# Actors

ACTORS = Capability(
    "actors, and timings in workers",
    _ACTORS + "add_actor",
    _ACTOR_MANAGER,
    *(_CONTROLLER + name for name in ("_trial_to_actor", "_actor_to_trial", "_stopping_actors")),
    needs=(TRIALS,),
)
TRIAL_ENDS = Capability("the ends of trials", _CONTROLLER + "_schedule_trial_stop", needs=(ACTORS,))
PLACEMENT = Capability(
    "the starting phase", _ACTORS + "_try_start_actors", _LIVE_ACTORS, needs=(ACTORS,)
)
SETUP = Capability("the set-up phase", _ACTORS + "_actor_start_resolved", needs=(ACTORS,))
DISMISSALS = Capability("teardowns after pauses", _CONTROLLER + "_remove_actor", needs=(ACTORS,))
ACTOR_ENDS = Capability(
    "the stopping phase",
    _ACTORS + "_cleanup_actor",
    _ACTORS + "_tracked_actors_to_state_futures",
    needs=(ACTORS,),
)

# Calls into trainables

CALLS = Capability("the beginnings of steps", _CONTROLLER + "_schedule_trial_task", needs=(ACTORS,))
RESULTS = Capability("steps", _CONTROLLER + "_on_training_result", needs=(ACTORS,))
SAVES = Capability("saves", _CONTROLLER + "_on_saving_result", needs=(ACTORS,))
RESTORES = Capability("restores", _CONTROLLER + "_on_restoring_result", needs=(ACTORS,))
RESETS = Capability("the set-up of reused actors", _CONTROLLER + "_on_trial_reset", needs=(ACTORS,))

KILLING = Capability(
    "ending trials",
    _ACTORS + "_tracked_actors_to_task_futures",
    *(_ACTORS + name for name in ("_actor_state_events", "_actor_task_events")),
    "ray.actor:ActorHandle._actor_id",
    *(_EVENTS + name for name in ("get_futures", "track_future", "_tracked_futures")),
    needs=(WAITING, ACTOR_ENDS, FAILURES),
)

# The cluster

GCS = Capability(
    "evidence on stalls, and the cluster's state",
    "ray.experimental.internal_kv:internal_kv_get_gcs_client",
    *(_GCS + f"internal_kv_{verb}" for verb in ("multi_get", "put", "del")),
)
CLUSTER_STATE = Capability(
    "why trials wait",
    _GCS + "get_cluster_status",
    "ray.core.generated.autoscaler_pb2:GetClusterStatusReply",
    needs=(GCS,),
)
HOLDERS = Capability(
    "the names of what holds resources outside the experiment",
    "ray._private.state:actors",
    "ray._private.state:state.placement_group_table",
)
SPILLING = Capability(
    "spilling of the object store",
    "ray._private.internal_api:get_memory_info_reply",
    "ray._private.state:state",
)

# The probe, which uses these in workers

PROBE = Capability(
    "timings in workers, and evidence on stalls",
    "ray.actor:_ActorClassMetadata.modified_class",
    "ray.cloudpickle:register_pickle_by_value",
    needs=(RESULTS, SAVES),  # They take its timings off, which Tune must never see.
)
FUNCTION_THREADS = Capability(
    "stacks of function trainables, and the parents of their own spans",
    "ray.air._internal.util:RunnerThread.run",
)
GPU_USE = Capability(
    "work on a GPU as a sign of progress", "ray._private.thirdparty.pynvml:nvmlDeviceGetUUID"
)
CHECKPOINT_TIMES = Capability(
    "the time and size of function trainables' checkpoints",
    "ray.train._internal.storage:StorageContext.persist_current_checkpoint",
)
CHECKPOINT_REQUESTS = Capability(
    "whether a function asks for its checkpoint",
    "ray.train._internal.session:_TrainSession.loaded_checkpoint",
)

# The watchers, in the workers that run trials' tasks and actors

_STATE = "ray._private.state:GlobalState."
_CORE = "ray._raylet:CoreWorker."
_FUNCTION = "ray.remote_function:RemoteFunction."
# Earlier releases keep the accessor in an attribute.
_HAS_ACCESSOR = hasattr(
    getattr(sys.modules.get("ray._private.state"), "GlobalState", None), "_connect_and_get_accessor"
)
NESTED = Capability(
    "the processes that work for each trial",
    "ray._private.worker:_changeproctitle",
    "ray._private.function_manager:pickle",
    "ray.actor:ActorHandle._actor_method_call",
    *(_FUNCTION + name for name in ("_remote", "_uuid", "_function", "_function_descriptor")),
    *(_CORE + name for name in ("get_pending_children_task_ids", "get_placement_group_id")),
    *(_GCS + f"internal_kv_{verb}" for verb in ("keys", "get")),
    _STATE + ("_connect_and_get_accessor" if _HAS_ACCESSOR else "_check_connected"),
    "ray._raylet:GlobalStateAccessor.get_actor_table",
    "ray.core.generated.gcs_pb2:ActorTableData",
    needs=(PROBE, GCS, PLACEMENT),
)
