"""Ops that draw in the shape of their input, on batches whose shares change from step to step."""

import numpy as np
from support import CommandTest, array_of

WIDTH = 2000


class RandomLikeABatch(CommandTest):
    def draw(self, steps, *options):
        """Each output's components at the last of the steps, over 7 rows in batches of 5."""
        np.save(self.folder / "x.npy", np.ones((7, WIDTH), np.float32))
        field = {"file": "x.npy", "dtype": "f32", "shape": [WIDTH]}
        nodes = [
            {"name": "x", "op": "Batch", "device": "all", "field": "x"},
            {"name": "even", "op": "RandomUniformLike", "inputs": ["x"], "low": 2, "high": 4},
            {"name": "bell", "op": "RandomNormalLike", "inputs": ["x"], "mean": 5, "scale": 2},
            {
                "name": "kept",
                "op": "Dropout",
                "inputs": ["x"],
                "ratio": 0.75,
                "training_mode": True,
            },
            {"name": "slope", "op": "Gradient", "of": "kept", "by": ["x"]},
        ]
        graph = {"dataset": "rows", "nodes": nodes, "outputs": ["even", "bell", "kept", "slope"]}
        program = {
            "devices": {"cpu": 3},
            "datasets": {"rows": {"batch": 5, "fields": {"x": field}}},
            "graphs": {"draw": graph},
            "run": [{"graph": "draw", "repeat": steps}],
        }
        outputs = self.result(self.write("draw.yaml", program), *options)["outputs"]
        return {name.split("/")[-1]: list(map(array_of, parts)) for name, parts in outputs.items()}

    def test_full_short_and_empty_shares_each_get_their_own_numbers(self):
        seen = set()
        for steps, rows in enumerate([(2, 2, 1), (1, 1, 0), (2, 2, 1)], start=1):
            drawn = self.draw(steps)
            for parts in drawn.values():
                self.assertEqual([part.shape for part in parts], [(n, WIDTH) for n in rows])
            even, bell, kept, slope = map(np.concatenate, drawn.values())
            self.assertTrue(2 <= even.min() < 2.01 and 3.99 < even.max() < 4)
            self.assertAlmostEqual(bell.mean(), 5, delta=0.15)
            self.assertAlmostEqual(bell.std(), 2, delta=0.1)
            self.assertAlmostEqual((abs(bell - 5) < 2).mean(), 0.683, delta=0.03)
            self.assertEqual(set(kept.flat), {0, 4})
            self.assertAlmostEqual((kept == 0).mean(), 0.75, delta=0.03)
            np.testing.assert_array_equal(slope, kept)
            seen |= {row.tobytes() for row in (*even, *bell, *kept)}
        self.assertEqual(len(seen), 3 * (5 + 2 + 5))

    def test_the_compiler_and_the_processes_change_no_number(self):
        wanted = self.draw(2)
        for options in (["--no-optimize"], ["--processes", "3"]):
            np.testing.assert_equal(self.draw(2, *options), wanted)
