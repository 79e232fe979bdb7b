"""Files from the Hugging Face hub, which its client keeps in its own cache."""

from pathlib import Path

from zoo._utils.console import say
from zoo.errors import MissingWeights

WEIGHTS, CONFIG = "model.safetensors", "config.json"


def fetch(repository: str, file: str, revision: str, again: bool = False) -> Path:
    """With no `revision` it is the newest at the first download, and that copy is used from then on."""
    import huggingface_hub as hub
    from huggingface_hub.constants import HF_HUB_CACHE

    # This is the cache's documented layout. Asking the client would load its HTTP library, which takes half a second.
    pinned = Path(HF_HUB_CACHE, f"models--{repository.replace('/', '--')}", "snapshots", revision, file)
    if revision and pinned.is_file() and not again:
        return pinned
    found = hub.try_to_load_from_cache(repository, file, revision=revision or None)
    if isinstance(found, str) and not again:
        return Path(found)
    say(f"Downloading {file} of {repository} from huggingface.co, {'again' if again else 'once'}.")
    try:
        return Path(hub.hf_hub_download(repository, file, revision=revision or None, force_download=again))
    except Exception as error:  # The hub's client and its HTTP library share no base class.
        raise MissingWeights(
            f"{file} of {repository} is {'damaged' if again else 'not'} on this machine and could not be "
            f"downloaded ({type(error).__name__}). Copy it from https://huggingface.co/{repository}, with {CONFIG}, "
            "into a folder. Give that folder as the model, or with --set model.weights=PATH."
        ) from None
