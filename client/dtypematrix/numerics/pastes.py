"""A recipe as all that its reader must paste into the program as written, and where."""

import textwrap
from collections.abc import Iterator

from dtypematrix.numerics.findings import Paste
from dtypematrix.numerics.recipes import ConversionRecipe
from dtypematrix.numerics.runs import ProgramRun
from dtypematrix.reports.wording import listed

_FOR_EVERY_OPTIMISER = """\
def make(optimizer, *args, original=torch.optim.Optimizer.__init__, **options):
    original(optimizer, *args, **options)

{}


torch.optim.Optimizer.__init__ = make"""


def _for_the_model(recipe: ConversionRecipe, original: ProgramRun) -> Paste:
    names = list(dict.fromkeys(each.name for each in original.models))
    instruction = f"Once each model is made ({listed(names)})" if original.models[1:] else "Once the model is made"
    if original.optimisers:
        instruction += ", and before its optimiser"
    if original.takes_floats and not recipe.uses_autocast:
        instruction = (
            f"Convert the floats that a model or a loss module is called with to {recipe.dtype}. {instruction}"
        )
    return Paste(place="model", instruction=instruction, code=recipe.model_lines())


def _for_the_optimiser(lines: str, original: ProgramRun) -> Paste:
    places = listed(list(dict.fromkeys(each.where for each in original.optimisers)))
    if any(each.is_in_a_library for each in original.optimisers):
        # A program that uses a trainer may never hold its optimiser.
        code = _FOR_EVERY_OPTIMISER.format(textwrap.indent(lines, "    "))
        instruction = f"After the program's imports, since the optimiser is made in {places}"
        return Paste(place="optimiser", instruction=instruction, code=code)
    which = "each" if original.optimisers[1:] else "the"
    return Paste(place="optimiser", instruction=f"Once {which} optimiser is made, at {places}", code=lines)


def pastes_for(recipe: ConversionRecipe, original: ProgramRun) -> Iterator[Paste]:
    if recipe.edit:
        yield Paste(place="file", instruction=f"Change {recipe.edit.where}", code=recipe.edit.diff)
    if recipe.uses_autocast:
        instruction = "Leave the model and its inputs as they are, and put the forward pass and any loss under"
        code = f'with torch.autocast("{recipe.device}", dtype=torch.{recipe.dtype}):'
        yield Paste(place="forward", instruction=instruction, code=code)
    if recipe.model_lines():
        yield _for_the_model(recipe, original)
    if lines := recipe.optimiser_lines():
        yield _for_the_optimiser(lines, original)
    if line := recipe.backward_line():
        yield Paste(place="backward", instruction="In place of loss.backward()", code=line)
