"""The one table that says what time in a library is for. Users' own names are never read.

It is pickled to workers by value, like `evidence`.
"""

from collections.abc import Iterable

from otel_tune.model.profile import Purpose

FRAMEWORKS = ("torch", "tensorflow", "keras", "jax", "xgboost", "lightgbm", "catboost", "sklearn")
"""Those in which models are trained."""

_LIGHTNING = ("lightning.pytorch", "pytorch_lightning", "lightning.fabric", "lightning_fabric")


def _in_lightning(*names: str) -> str:
    return " ".join(f"{package}.{name}" for package in _LIGHTNING for name in names)


# A name covers all below it: a package, a module, or `module:function`. The longest match wins.
_NAMES = {
    Purpose.LOADER: f"""
        torch.utils.data torchdata torchvision.datasets torchvision.transforms torchaudio.datasets
        torch_geometric.loader tensorflow.python.data keras.src.trainers.data_adapters grain
        datasets.iterable_dataset datasets.arrow_dataset:__getitem__ accelerate.data_loader
        datasets.arrow_dataset:__getitems__ datasets.arrow_dataset:__iter__ webdataset litdata
        streaming.base nvidia.dali ffcv albumentations monai.data monai.transforms
        ray.data.iterator ray.data._internal.block_batching ray.data._internal.iterator
        {_in_lightning("loops.fetchers", "utilities.combined_loader")}
    """,
    Purpose.READING: """
        json:load json:loads _pickle:load _pickle:loads pickle:load pickle:loads yaml:load csv
        gzip:read bz2:read lzma:read tarfile:extractall zipfile:extractall xml.etree
        numpy.lib.npyio numpy.lib._npyio_impl pandas.io polars.io pyarrow.parquet pyarrow.csv
        h5py._hl.dataset:__getitem__ scipy.io PIL.Image:open PIL.ImageFile:load cv2:imread imageio
        soundfile librosa.core.audio:load joblib.numpy_pickle:load torch.serialization:load
        safetensors.torch:load_file sklearn.datasets datasets.load datasets.builder
        datasets.arrow_dataset:map huggingface_hub.file_download tensorflow_datasets
        torchvision.datasets.utils
    """,
    Purpose.MODEL_SAVING: f"""
        torch.serialization:save torch.distributed.checkpoint.state_dict_saver
        safetensors.torch:save_file safetensors.torch:save_model joblib.numpy_pickle:dump
        keras.src.saving.saving_api:save_model keras.src.saving.saving_api:save_weights
        tensorflow.python.checkpoint.checkpoint:save tensorflow.python.saved_model.save
        orbax.checkpoint.checkpoint_manager:save flax.training.checkpoints:save_checkpoint
        transformers.trainer:_save_checkpoint transformers.modeling_utils:save_pretrained
        accelerate.accelerator:save_state xgboost.core:save_model lightgbm.basic:save_model
        ray.train._internal.storage:persist_current_checkpoint
        ray.train.v2._internal.execution.storage:persist_current_checkpoint
        ray.rllib.utils.checkpoints:save_to_path
        {_in_lightning("trainer.trainer:save_checkpoint", "fabric:save")}
    """,
    Purpose.WRITING: """
        _pickle:dump pickle:dump cloudpickle.cloudpickle:dump ray.cloudpickle.cloudpickle:dump
        dill._dill:dump json:dump gzip:write bz2:write lzma:write tarfile:add zipfile:write
        zipfile:writestr shutil:make_archive h5py._hl.group:create_dataset
        gzip:close bz2:close lzma:close gzip:compress bz2:compress lzma:compress zlib:compress
        numpy.lib.npyio:save numpy.lib.npyio:savez numpy.lib.npyio:savez_compressed
        numpy.lib._npyio_impl:save numpy.lib._npyio_impl:savez
        numpy.lib._npyio_impl:savez_compressed pandas.core.generic:to_pickle
    """,
    Purpose.LOGGING: f"""
        logging builtins:print loguru rich.console tqdm.std:update tqdm.std:refresh wandb
        mlflow.tracking comet_ml neptune aim clearml tensorboard tensorboardX matplotlib
        torch.utils.tensorboard opentelemetry.sdk ray.tune.trainable ray.train._internal.session
        pandas.core.generic:to_csv pandas.core.frame:to_parquet pyarrow.parquet.core:write_table
        ray.train.v2.api.train_fn_utils:report {_in_lightning("loggers", "callbacks.progress")}
    """,
    Purpose.COMMUNICATION: """
        torch.distributed.distributed_c10d torch.distributed.rpc horovod.torch.mpi_ops mpi4py
        deepspeed.comm ray.util.collective ray.train.collective socket ssl http.client urllib3
        urllib.request requests httpx httpcore aiohttp grpc botocore redis
        ray._private.worker:put ray.actor:remote ray.remote_function:_remote
    """,
    Purpose.LOCK: """
        filelock portalocker fasteners lockfile flufl.lock fcntl:flock fcntl:lockf redis.lock
        torch.utils.file_baton datasets.utils._filelock
    """,
    Purpose.RAY_WAIT: "ray._private.worker:get ray._private.worker:wait",
    Purpose.WAITING: "time:sleep threading:wait threading:join queue concurrent.futures._base",
    Purpose.IMPORTING: "importlib._bootstrap _frozen_importlib",
    # Their caller may be blocked while their own threads, or a device, compute.
    Purpose.COMPUTE: f"{' '.join(FRAMEWORKS)} jaxlib cupy polars ray.rllib",
}
_TABLE = {name: purpose for purpose, names in _NAMES.items() for name in names.split()}

# These call back into the user's code, which then works for them: `__getitem__`, `__getstate__`.
_COVERS_CALLBACKS = (
    Purpose.LOADER,
    Purpose.READING,
    Purpose.MODEL_SAVING,
    Purpose.WRITING,
    Purpose.IMPORTING,
)


def purpose_of_function(module: str, function: str, *, exactly: bool = False) -> Purpose | None:
    """For a library's function, named with no class. `exactly` skips whole modules' entries."""
    if (found := _TABLE.get(f"{module}:{function}")) or exactly:
        return found
    while module and module not in _TABLE:
        module = module.rpartition(".")[0]
    # Making a dataset lists or reads its files, once.
    is_made = function == "__init__" and _TABLE.get(module) is Purpose.LOADER
    return Purpose.READING if is_made else _TABLE.get(module)


def purpose_of_stack(frames: Iterable[tuple[bool, Purpose | None]]) -> Purpose | None:
    """From whether each frame is the user's, and its own purpose, outermost first.

    The outer call decides, so the socket under a logger is logging. A framework leaves it open.
    """
    found = None
    for is_users, purpose in frames:
        if is_users:
            found = found if found in _COVERS_CALLBACKS else None
        elif purpose and (found in (None, Purpose.COMPUTE) or _outranks(purpose, found)):
            found = purpose
    return found


def _outranks(inner: Purpose, outer: Purpose | None) -> bool:
    if inner is Purpose.MODEL_SAVING:  # Reporting a result may store a checkpoint.
        return outer in (Purpose.LOGGING, Purpose.WRITING)
    return inner in (Purpose.LOCK, Purpose.IMPORTING)
