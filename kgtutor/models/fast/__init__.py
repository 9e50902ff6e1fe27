"""Speed, as a replacement: every choice of precision, block size, fusing and device is in here.

Each fast class overrides a few methods of a plain one, and has the same parameters. A test holds
every model's loss, gradients and scores equal in the two forms.
"""

from typing import Any

from torch import nn

from kgtutor.models.families import Precision
from kgtutor.models.fast import composed, kbgat, kernels, lan, nbfnet, sacn

FAST_FORMS: dict[type, Any] = {
    fast.__bases__[-1]: fast
    for fast in (
        *(composed.FastComposed, lan.FastLAN, kernels.FastDropout),
        nbfnet.FastNBFNet,
        *(sacn.FastWGCNLayer, sacn.FastConvTransE),
        *(kbgat.FastKBGAT, kbgat.FastEncoder, kbgat.FastAttention, kbgat.FastConvKB),
    )
}


def accelerate[M: nn.Module](module: M, precision: Precision = "auto") -> M:
    """Give each part its fast form, in place. A class or a module of your own stays as it is."""
    if type(module) in FAST_FORMS:
        module.__class__ = FAST_FORMS[type(module)]
        vars(module)["precision"] = precision
    for name, child in module.named_children():
        if name != "own":
            accelerate(child, precision)
    if isinstance(module, nbfnet.FastNBFNet):
        module.prepare()
    return module
