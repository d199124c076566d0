"""The part of `SameDiff` that scores its outputs on data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from samediff.core.errors import ArgumentError
from samediff.core.variable import Variable
from samediff.running import Running
from samediff.training.evaluation.scoring import Task, score
from samediff.training.listeners import Listener, Operation, listeners_in
from samediff.training.observers import Observers
from samediff.training.rules import count


class Evaluating(Running):
    """Running the graph over data, into evaluations."""

    def evaluate(
        self,
        data: Any,
        output: Any,
        *evaluations: Any,
        labels: Any = None,
        batchSize: int | None = None,
        mask: Any = None,
        labelIndex: Any = 0,
        listeners: Any = (),
    ) -> Any:
        """Add the values of `output` on `data`, which is as for `fit`, to the evaluations, and return those.

        `labels` and `mask` name entries of the data or variables. Without `labels`, they come from the training
        config's mappings, at `labelIndex`, which may also stand before the evaluations, as in Java.

        `output` may be a dict from variable to evaluations. The result is then one by name, and `labels`, `mask`
        and `labelIndex` may be such dicts too. A call that fails adds nothing to any evaluation.

        `listeners`, and those of the graph, hear of it as `Operation.EVALUATION`.

        >>> x = sd.placeHolder("x", DataType.FLOAT, "batch", 2)
        >>> sd.evaluate({"x": [[9, 1], [2, 8]], "y": [0, 0]}, x, Evaluation(), labels="y").accuracy()
        0.5
        """
        if evaluations and isinstance(evaluations[0], int):
            labelIndex, evaluations = evaluations[0], evaluations[1:]
        if evaluations and isinstance(first := evaluations[0], list) and all(isinstance(x, Listener) for x in first):
            listeners, evaluations = [*first, *listeners_in(listeners)], evaluations[1:]
        if labels is None and any(isinstance(each, (str, Variable)) for each in evaluations):
            raise ArgumentError("name the labels with the keyword labels=")
        several = isinstance(output, Mapping)
        if several and evaluations:
            raise ArgumentError("a dict of outputs holds their evaluations; give no others")
        chosen = (
            output if several else {self.graph.find(output): evaluations[0] if len(evaluations) == 1 else evaluations}
        )
        wanted = {self.graph.find(key).label: value for key, value in chosen.items()}
        trainer = self.sd._trainer
        mappings = trainer.current_names() if trainer else [()] * 4

        tasks = []
        for name, value in wanted.items():
            its_labels, its_mask = self._setting(labels, name), self._setting(mask, name)
            if its_labels is None:
                index = count(0)("labelIndex", self._setting(labelIndex, name) or 0)
                _, targets, _, masks = mappings
                if index >= len(targets):
                    raise ArgumentError(f"give labels= for {name!r}, or a dataSetLabelMapping with a label {index}")
                its_labels = targets[index]
                its_mask = masks[index] if its_mask is None and index < len(masks) else its_mask
            tasks.append(Task.of(self.graph, name, its_labels, its_mask, value))
        everyone = [*self.sd.getListeners(), *listeners_in(listeners)]
        observers = Observers(self.sd, everyone, Operation.EVALUATION)
        with observers.operation():
            score(self.sd, data, batchSize, mappings, tasks, observers, observers.wanted(everyone))
        return wanted if several else next(iter(wanted.values()))

    evaluateMultiple = evaluate

    def _setting(self, setting: Any, output: str) -> Any:
        """One output's share of a setting that may be a dict by output."""
        if not isinstance(setting, Mapping):
            return setting
        return {self.graph.find(key).label: value for key, value in setting.items()}.get(output)
