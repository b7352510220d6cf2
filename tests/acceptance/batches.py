"""Seeing the batches that a data set gives."""

import numpy as np
from support import CommandTest, array_of


def collecting(dataset, fields):
    """A graph that outputs the fields of its latest batch, over all devices."""
    nodes = []
    for field in fields:
        nodes.append({"name": f"{field}_share", "op": "Batch", "device": "all", "field": field})
        nodes.append({"name": field, "op": "AllGather", "inputs": [f"{field}_share"]})
    return {"dataset": dataset, "nodes": nodes, "outputs": list(fields)}


class BatchTest(CommandTest):
    def program(self, datasets, reads, epochs=1):
        """`reads` has the fields to take, by data set. Each data set gets a graph of its name."""
        graphs = {name: collecting(name, fields) for name, fields in reads.items()}
        run = [{"in_turn": list(graphs), "epochs": epochs}]
        job = {"devices": {"cpu": 2}, "datasets": datasets, "graphs": graphs, "run": run}
        return self.write("job.yaml", job)

    def last_batches(self, datasets, reads, *words, epochs=1):
        """By `data set/field`."""
        outputs = self.result(self.program(datasets, reads, epochs), *words)["outputs"]
        prefix = "" if "/" in next(iter(outputs)) else next(iter(reads)) + "/"
        return {prefix + name: array_of(parts[0]) for name, parts in outputs.items()}

    def save(self, name, array):
        np.save(self.folder / name, array)
