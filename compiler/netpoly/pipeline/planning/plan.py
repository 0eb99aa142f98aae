"""`Plan`: a contraction tree in evaluation order, with its cost and its junction tree."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from netpoly.pipeline.planning.contraction_tree import ContractionTree
from netpoly.pipeline.problem.conditioning import condition_on_cutset
from netpoly.pipeline.problem.definition import Problem


class PlanCost(NamedTuple):
    term_count: float
    """Of one forward pass, before zeros are pruned."""
    entry_count: float
    """The summed sizes of the messages."""
    max_message_size: float

    @property
    def workspace_bytes(self) -> float:
        """Bounds one thread's messages, adjoints and scratch memory, also in scaled arithmetic."""
        return 16 * (2 * self.entry_count + 4 * self.max_message_size)


@dataclass(frozen=True)
class Step:
    """message[scope] = ⊕ over `summed` of left ⊗ right. Tensors are numbered leaves first, then steps."""

    left: int
    right: int
    scope: tuple[int, ...]
    summed: tuple[int, ...]


@dataclass(frozen=True)
class Clique:
    scope: tuple[int, ...]
    parent: int | None
    leaves: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Plan:
    """Operands precede the step that uses them, and the last step gives the polynomial."""

    problem: Problem
    steps: tuple[Step, ...]
    order: tuple[int, ...]
    """The variables in elimination order. Messages have their axes in this order."""

    @classmethod
    def from_tree(cls, tree: ContractionTree, cutset: Collection[int] = ()) -> "Plan":
        """Number the steps depth first, so that a message is used soon after it is computed."""
        problem = condition_on_cutset(tree.problem, cutset) if cutset else tree.problem
        scopes = [scope.difference(cutset) for scope in tree.scopes]
        operands, tensors, stack = dict(tree.operands), [], [tree.root]
        if problem.outputs and not problem.blocks:
            _move_root(tree.root, operands, scopes, problem.outputs)
        while stack:
            tensor = stack.pop()
            if tensor in operands:
                tensors.append(tensor)
                stack += operands[tensor]
        tensors.reverse()
        number = {tensor: len(problem.leaves) + index for index, tensor in enumerate(tensors)}
        summed = {tensor: sorted(scopes[operands[tensor][0]] - scopes[tensor]) for tensor in tensors}
        order = tuple(variable for tensor in tensors for variable in summed[tensor])
        rank = {variable: index for index, variable in enumerate(order)}
        steps = []
        for tensor in tensors:
            left, right = (number.get(operand, operand) for operand in operands[tensor])
            scope = tuple(sorted(scopes[tensor], key=rank.__getitem__))
            steps.append(Step(left, right, scope, tuple(summed[tensor])))
        return cls(problem, tuple(steps), order)

    @cached_property
    def cost(self) -> PlanCost:
        sizes = [self.problem.count_states(step.scope) for step in self.steps]
        term_count = sum(self.problem.count_states(step.scope + step.summed) for step in self.steps)
        return PlanCost(term_count, sum(sizes), max(sizes))

    @property
    def treewidth(self) -> int:
        return max(0, max(len(step.scope + step.summed) for step in self.steps) - 1)

    @cached_property
    def cliques(self) -> tuple[Clique, ...]:
        """The junction tree of maximal cliques, parents first: the steps, with nested scopes merged."""
        first_step = len(self.problem.leaves)
        scopes: list[set[int]] = [set()]
        parents: list[int | None] = [None]
        leaves: list[list[int]] = [[]]
        stack = [(first_step + len(self.steps) - 1, 0)]
        while stack:
            tensor, clique = stack.pop()
            if tensor < first_step:
                leaves[clique].append(tensor)
                continue
            step = self.steps[tensor - first_step]
            scope = {*step.scope, *step.summed}
            if scope >= scopes[clique]:
                scopes[clique] = scope
            elif not scope <= scopes[clique]:
                scopes.append(scope)
                parents.append(clique)
                leaves.append([])
                clique = len(scopes) - 1
            stack += [(step.right, clique), (step.left, clique)]
        return tuple(map(Clique, map(tuple, map(sorted, scopes)), parents, map(tuple, leaves)))


def _move_root(
    root: int, operands: dict[int, tuple[int, int]], scopes: list[frozenset[int]], outputs: Collection[int]
) -> None:
    """Move the root towards `outputs`, until it is beside the only one or has some on each side.

    The steps that it passes then need no adjoint. Each keeps its three edges, and so its number of terms.
    """
    parent = {operand: tensor for tensor, pair in operands.items() for operand in pair}
    has_output = set()
    for tensor in outputs:
        while tensor != root and tensor not in has_output:
            has_output.add(tensor)
            tensor = parent[tensor]
    outer, inner = sorted(operands[root], key=has_output.__contains__)
    while outer not in has_output and inner in operands:
        sibling, child = sorted(operands[inner], key=has_output.__contains__)
        if sibling in has_output:
            break
        operands[inner], scopes[inner], operands[root] = (outer, sibling), scopes[child], (inner, child)
        has_output.remove(inner)
        outer, inner = inner, child
