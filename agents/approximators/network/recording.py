"""Record the operations of a torch function once, to replay them without the cost of `vmap` and of modules."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import make_fx

_RESHAPING = (torch.ops.aten.view.default, torch.ops.aten._unsafe_view.default, torch.ops.aten.expand.default)


def recorded(
    function: Callable[..., Tensor], inputs: Tensor, trained: Sequence[Tensor], fixed: Sequence[Tensor]
) -> Callable[..., Tensor]:
    """A faster `function(inputs, *trained, *fixed)`, for tensors of these shapes.

    A recording misses `torch.no_grad` inside a module, so it is used only if its gradients are the same.
    """
    module = make_fx(lambda *tensors: function(*tensors))(
        inputs, *(each.detach() for each in trained), *fixed
    )
    for node in list(module.graph.nodes):
        # Half of what `vmap` does is to give tensors the shape that they already have.
        before = node.args[0].meta.get("val") if node.target in _RESHAPING else None
        if before is not None and before.shape == node.meta["val"].shape:
            node.replace_all_uses_with(node.args[0])
            module.graph.erase_node(node)
    module.recompile()
    recording: Callable[..., Tensor] = module.forward
    both = (
        torch.autograd.grad(way(inputs, *trained, *fixed).square().sum(), trained, materialize_grads=True)
        for way in (function, recording)
    )
    return recording if all(map(torch.equal, *both)) else function
