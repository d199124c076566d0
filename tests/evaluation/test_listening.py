"""`evaluate` calls listeners."""

import numpy as np

import samediff as s


class Spy(s.Listener):
    def __init__(self):
        self.heard = []

    def requiredVariables(self, sd):
        return s.ListenerVariables(trainingVariables=["x"], evaluationVariables=["twice"])

    def operationStart(self, sd, op):
        self.heard.append(op)

    operationEnd = operationStart

    def activationAvailable(self, sd, at, batch, op, varName, activation):
        self.heard.append((at.iteration(), varName, activation.ravel().tolist()))


def test_the_graphs_listeners_and_the_calls_hear_each_batch(sd):
    (sd.placeHolder("x", "float64", "batch", 1) * 2).rename("twice")
    spies, data = [Spy(), Spy(), Spy()], {"x": np.arange(3.0)[:, None]}
    sd.setListeners(spies[0])
    sd.evaluate(data, "x", [spies[1]], s.RegressionEvaluation(), labels="x", batchSize=2, listeners=spies[2])
    for spy in spies:
        assert spy.heard == [s.Operation.EVALUATION, (0, "twice", [0, 2]), (1, "twice", [4]), s.Operation.EVALUATION]
