"""The layer names that mean something. Builders give them, and freezing, cutting, training and export look for them.

A model reads `input`, passes through `block1_...`, `block2_...`, and ends in `features`, `logits` and `output`. A model
inside another keeps its names behind a prefix: `member2_` in an ensemble, and `tower_`, `left_` or `right_` in a pair.
"""

import re
from typing import Any

type Tensor = Any
"""A symbolic tensor of Keras, or a tensor of its backend."""

INPUTS = ("input", "other")
PREPARED = "prepared_"
"""In a raw ONNX file, what stands before an input's name once the input is resized or encoded."""
FEATURES = "features"
"""What the head reads, which is also the model's embedding."""
LOGITS = "logits"
"""The last dense layer. The loss is taken on it, and an ensemble adds it up."""
MEMBER_LOGITS = "head_members"
"""The logits of several networks that train side by side, of which `logits` is the mean. Each has its own loss."""
OUTPUT = "output"
PROJECTION = "projection"
"""A new linear layer at the top of a tower, where the head of a model with towers begins."""
WHITENING = f"tower_{PROJECTION}_nuisance"
"""In place of that, the first of two layers that find how pictures of one class differ, to take it away."""
EMBEDDING = "embedding"
"""The end of a tower, behind that tower's prefix."""
SHARED_EMBEDDING = f"tower_{EMBEDDING}"
STAGES = "pool_stages"
"""The averages of several of a backbone's blocks, and its own features, in one row."""
OWN_FEATURES = "backbone_features"
"""In an ONNX file, the last part of those."""
CENTRE = "pool_centre"
"""A rescaling of frozen features, which is set from the training data."""
CHANNEL_MIXER = "block1_channels"
"""A fixed convolution that turns grey into colour, or back. It never trains."""

FIXED = "_fixed_"
"""In the name of a layer whose weights are set from the data, and would be ruined by training."""
TREE_HEAD = "head_trees"
"""In the names of the layers beside a table's network: boosted trees, a linear model, and their shares."""
TREES = f"{TREE_HEAD}{FIXED}"
BLOCK = re.compile(r"(?:^|_)(block\d+)_")
MEMBER_PREFIX = r"(member\d+_)?"
