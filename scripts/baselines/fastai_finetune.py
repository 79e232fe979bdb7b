"""fastai's `fine_tune` with its default rate, on the same ResNet-18 weights. Prints the test accuracy."""

import sys

from fastai.vision import all as fastai


class NoValidation(fastai.Callback):
    """The test set would otherwise be scored after every epoch."""

    order = 100

    def before_validate(self) -> None:
        raise fastai.CancelValidException


loaders = fastai.ImageDataLoaders.from_folder(
    sys.argv[1], valid="test", item_tfms=fastai.Resize(128), bs=30, num_workers=0, seed=0
)
learner = fastai.vision_learner(loaders, "resnet18.a1_in1k", metrics=fastai.accuracy)
with learner.no_bar(), learner.no_logging():
    learner.fine_tune(10, cbs=NoValidation())
    print(learner.validate()[1])
