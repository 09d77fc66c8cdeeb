"""A way of converting a program, as lines of source. The same lines are run to try it, and shown to the user."""

import re
from dataclasses import dataclass, replace

from dtypematrix.numerics.edits import SourceEdit
from dtypematrix.numerics.watcher.plan import RunPlan
from dtypematrix.reports.wording import listed

_CAST = """\
    def cast(values, dtype):
        is_float = lambda x: torch.is_tensor(x) and x.is_floating_point()
        return torch.utils._pytree.tree_map(lambda x: x.to(dtype) if is_float(x) else x, values)
"""
# The copies stand in only during a step, so that zero_grad, clipping and checkpoints go on meeting the real weights.
_FLOAT32_COPIES = """\
def update_in_float32(optimizer):
    copies = optimizer.float32_copies = {}

    def swap(pairs):
        for group in optimizer.param_groups:
            group["params"][:] = [pairs.get(w, w) for w in group["params"]]
        for w in optimizer.state.keys() & pairs.keys():
            optimizer.state[pairs[w]] = optimizer.state.pop(w)

    def widen(*_):
        for w in (w for group in optimizer.param_groups for w in group["params"]):
            if w.requires_grad and w.element_size() < 4 and w not in copies:
                copies[w] = w.data.float()
        for w, copy in copies.items():
            copy.copy_(copy.where(copy.to(w.dtype) == w, w.data))  # The weight may have been loaded since.
            copy.grad = None if w.grad is None else w.grad.float()
        swap(copies)

    def narrow(*_):
        swap({copy: w for w, copy in copies.items()})
        for w, copy in copies.items():
            w.data.copy_(copy)
            copy.grad = None

    def begin_a_step(_, args, options):
        widen()
        if closure := args[1] if args[1:] else options.get("closure"):
            return args[:1], {**options, "closure": lambda: (narrow(), closure(), widen())[1]}

    optimizer.register_step_pre_hook(begin_a_step)
    optimizer.register_step_post_hook(narrow)
    optimizer.register_load_state_dict_pre_hook(widen)
    optimizer.register_load_state_dict_post_hook(narrow)


update_in_float32(optimizer)"""
ANY_NUMBER = "*"


def regex_of(patterns: tuple[str, ...]) -> str:
    """A pattern is a module's name, with * for the number of any block."""
    return "|".join(re.escape(each).replace(re.escape(ANY_NUMBER), r"\d+") for each in patterns)


def _if_named(patterns: tuple[str, ...]) -> str:
    if any(ANY_NUMBER in each for each in patterns):
        return f'        if re.fullmatch(r"{regex_of(patterns)}", name):'
    names = ", ".join(f'"{each}"' for each in patterns)
    return f"        if name in ({names}):" if patterns[1:] else f"        if name == {names}:"


def _casting_inputs(dtype: str) -> str:
    return f"module.register_forward_pre_hook(lambda _, *inputs: cast(inputs, torch.{dtype}), with_kwargs=True)"


def _casting_outputs(owner: str, dtype: str) -> str:
    return f"{owner}.register_forward_hook(lambda _, __, output: cast(output, torch.{dtype}))"


@dataclass(frozen=True)
class ConversionRecipe:
    dtype: str
    device: str
    uses_autocast: bool = False
    # The modules that stay in float32, and those of them whose outputs do too.
    kept: tuple[str, ...] = ()
    giving_float32: tuple[str, ...] = ()
    # The modules whose inputs are cast to the dtype.
    casting: tuple[str, ...] = ()
    returns_float32: bool = False
    eps: float | None = None
    has_float32_copies: bool = False
    loss_scale: int | None = None
    edit: SourceEdit | None = None

    def _lines_for_each_module(self) -> list[str]:
        within = " " * 12
        lines = []
        if self.kept:
            lines += [_if_named(self.kept), within + _casting_inputs("float32")]
        if self.kept and self.uses_autocast:
            lines.append(f'{within}module.forward = torch.autocast("{self.device}", enabled=False)(module.forward)')
        elif self.kept:
            lines.append(f"{within}kept.update(module.parameters(), module.buffers())")
            if narrowed := tuple(each for each in self.kept if each not in self.giving_float32):
                lines += [_if_named(narrowed)] if self.giving_float32 else []
                lines.append(within + _casting_outputs("module", self.dtype))
        if self.casting:
            lines += [_if_named(self.casting), within + _casting_inputs(self.dtype)]
        return lines

    def model_lines(self) -> str:
        for_each = self._lines_for_each_module()
        if not for_each and not self.returns_float32:
            return "" if self.uses_autocast else f"model.to(torch.{self.dtype})"
        spares_some = bool(self.kept) and not self.uses_autocast
        lines = ["import re", ""] if any("re.fullmatch" in each for each in for_each) else []
        lines += ["def convert(model):", _CAST]
        if spares_some:
            lines.append("    kept = set()")
        if for_each:
            lines += ["    for name, module in model.named_modules():", *for_each]
        if spares_some:
            lines.append("    for tensor in {*model.parameters(), *model.buffers()} - kept:")
            lines.append(f"        tensor.data = cast(tensor.data, torch.{self.dtype})")
        elif not self.uses_autocast:
            lines.append(f"    model.to(torch.{self.dtype})")
        if self.returns_float32:
            lines.append(f"    {_casting_outputs('model', 'float32')}")
        return "\n".join([*lines, "", "", "convert(model)"])

    def optimiser_lines(self) -> str:
        lines = []
        if self.eps:
            lines.append(
                f'for group in optimizer.param_groups:\n    group["eps"] = {self.eps:.0e}'.replace("e-0", "e-")
            )
        if self.has_float32_copies:
            lines.append(_FLOAT32_COPIES)
        if self.loss_scale:
            lines.append(
                'for weight in (w for group in optimizer.param_groups for w in group["params"] if w.requires_grad):\n'
                f"    weight.register_hook(lambda gradient: gradient / {self.loss_scale})"
            )
        return "\n".join(lines)

    def backward_line(self) -> str:
        return f"(loss.float() * {self.loss_scale}).backward()" if self.loss_scale else ""

    def applied_to(self, plan: RunPlan) -> RunPlan:
        return replace(
            plan,
            model_lines=self.model_lines(),
            optimiser_lines=self.optimiser_lines(),
            backward_line=self.backward_line(),
            converts_inputs=not self.uses_autocast,
            uses_autocast=self.uses_autocast,
            edit=(self.edit.path, self.edit.text, self.edit.line) if self.edit else None,
        )

    def summary_beyond(self, asked: "ConversionRecipe") -> str:
        def named(patterns: tuple[str, ...]) -> str:
            return listed([f"module {each}" if each.isdigit() else each or "the model" for each in patterns])

        parts = [
            self.uses_autocast and not asked.uses_autocast and "use autocast",
            self.edit and self.edit.summary,
            self.kept and f"keep {named(self.kept)} in float32",
            self.casting and f"cast the inputs of {named(self.casting)}",
            self.returns_float32 and "have the model return float32",
            self.eps and "raise the optimiser's eps",
            self.has_float32_copies and "let the optimiser update float32 copies of the weights",
            self.loss_scale and f"scale the loss by {self.loss_scale:,}",
        ]
        return listed([each for each in parts if isinstance(each, str)])
