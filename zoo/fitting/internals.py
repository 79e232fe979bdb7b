"""The parts of `Model.fit` that Keras does not export. Using them keeps its checks and its meaning of each argument."""

from zoo._utils.libraries import import_library

_adapters = "keras.src.trainers.data_adapters"

EpochIterator = import_library("keras.src.trainers.epoch_iterator").EpochIterator
ArrayDataAdapter = import_library(f"{_adapters}.array_data_adapter").ArrayDataAdapter
can_convert_arrays = import_library(f"{_adapters}.array_data_adapter").can_convert_arrays
train_validation_split = import_library(f"{_adapters}.array_slicing").train_validation_split
is_tf_dataset = import_library(_adapters).is_tf_dataset
pythonify_logs = import_library("keras.src.utils.python_utils").pythonify_logs
