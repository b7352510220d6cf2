"""Each program of config/ against a result that NumPy works out."""

import re

import numpy as np
from numpy.testing import assert_allclose
from support import CONFIG, CommandTest, array_of

WEIGHTS = ["w1", "b1", "w2", "b2", "w3", "b3"]
FILES = ["train-images-idx3", "train-labels-idx1", "t10k-images-idx3", "t10k-labels-idx1"]


def mlp_gradients(weights, x, labels):
    values = [x]
    for w, b in zip(weights[::2], weights[1::2], strict=True):
        logits = values[-1] @ w + b
        values.append(np.maximum(logits, 0))
    back = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    back = (back - np.eye(10)[labels]) / len(x)
    gradients = []
    for w, value in zip(weights[-2::-2], values[-2::-1], strict=True):
        gradients[:0] = [value.T @ back, back.sum(axis=0)]
        back = back @ w.T * (value > 0)
    return gradients


def adam(weights, x, labels, steps, clip):
    means, squares = [0] * len(weights), [0] * len(weights)
    for step in range(1, steps + 1):
        gradients = mlp_gradients(weights, x, labels)
        norm = np.sqrt(sum((each**2).sum() for each in gradients))
        for i, gradient in enumerate(each * min(1, clip / (norm + 1e-6)) for each in gradients):
            means[i] = 0.9 * means[i] + 0.1 * gradient
            squares[i] = 0.999 * squares[i] + 0.001 * gradient**2
            mean, square = means[i] / (1 - 0.9**step), squares[i] / (1 - 0.999**step)
            weights[i] = weights[i] - 0.001 * mean / (np.sqrt(square) + 1e-8)
    return weights


class Demos(CommandTest):
    def everywhere(self, demo, *settings):
        words = [CONFIG / demo, *(f"--set={each}" for each in settings)]
        return [self.outputs(*words, *options, launcher=by) for options, by in self.layouts()]

    def test_all_reduce(self):
        for options, launcher in self.layouts():
            result = self.result(CONFIG / "all_reduce.yaml", *options, launcher=launcher)
            self.assertEqual([array_of(each) for each in result["outputs"]["sum"]], [6] * 4)

    def test_tensor_parallel(self):
        for got in self.everywhere("tensor_parallel.yaml", "show=[x, w1, w2, y, difference]"):
            assert_allclose(got["y"], np.maximum(got["x"] @ got["w1"], 0) @ got["w2"], atol=1e-5)
            self.assertLess(got["difference"], 1e-5)

    def test_pipeline_parallel(self):
        settings = ["show=[x, w0, w1, w2, y, difference]", "micro_batches=5", "width=48"]
        for got in self.everywhere("pipeline_parallel.yaml", *settings):
            expected = got["x"]
            for layer in range(3):
                expected = np.tanh(expected @ got[f"w{layer}"])
            assert_allclose(got["y"], expected, atol=1e-5)
            self.assertLess(got["difference"], 1e-5)

    def test_conjugate_gradients(self):
        places = np.arange(200)
        expected = np.linalg.solve(1 / (1 + abs(places - places[:, None])), np.ones(200))
        for got in self.everywhere("conjugate_gradients.yaml"):
            assert_allclose(got["result/x@cpu:0"], expected, atol=1e-9)

    def test_heat_diffusion(self):
        def neighbours(size):
            return np.eye(size, k=1) + np.eye(size, k=-1)

        mean = (np.kron(neighbours(20), np.eye(12)) + np.kron(np.eye(20), neighbours(12))) / 4
        expected = np.linalg.solve(np.eye(240) - mean, np.full(240, 0.01)).reshape(20, 12)
        for got in self.everywhere("heat_diffusion.yaml"):
            assert_allclose(got["result/plate@cpu:0"], expected, atol=1e-7)

    def test_two_jobs(self):
        for got in self.everywhere("two_jobs.yaml"):
            self.assertEqual(got["consumer/total"], sum(n * n for n in range(1, 101)))
            self.assertEqual(got["producer_report/handled"], 200)

    def test_adam_takes_the_steps_of_its_definition(self):
        # The rows are one batch, so their order does not matter.
        random = np.random.default_rng(1)
        images = random.integers(256, size=(31, 28, 28), dtype=np.uint8)
        labels = random.integers(10, size=31, dtype=np.uint8)
        for name, array in zip(FILES, [images, labels] * 2, strict=True):
            with (self.folder / f"{name}-ubyte.gz").open("wb") as file:
                np.save(file, array)
        demo, settings = "fashion_mnist_adam.yaml", ["data=.", "show_weights=1", "clip=0.0001"]
        first = self.outputs(CONFIG / demo, *(f"--set={each}" for each in [*settings, "epochs=0"]))
        weights = [first[f"weights/{name}"].astype(float) for name in WEIGHTS]
        expected = adam(weights, images.reshape(31, -1) / 255, labels, 3, clip=0.0001)
        for got in self.everywhere(demo, *settings, "epochs=3"):
            for name, weight in zip(WEIGHTS, expected, strict=True):
                assert_allclose(got[f"weights/{name}"], weight, atol=2e-6)

    def test_adam_learns(self):
        result = self.result(CONFIG / "fashion_mnist_adam.yaml", "--set", "epochs=1")
        self.assertGreater(result["metrics"]["test_accuracy"], 0.8)

    def test_the_convolutional_network_learns(self):
        result = self.result(CONFIG / "fashion_mnist_conv.yaml", "--set", "steps=150")
        self.assertGreater(result["metrics"]["test_accuracy"], 0.75)

    def test_the_training_demos_stay_short(self):
        for demo in ["fashion_mnist.yaml", "fashion_mnist_conv.yaml"]:
            lines = (CONFIG / demo).read_text().splitlines()
            code = [line for line in lines if line.strip() and not line.strip().startswith("#")]
            self.assertLessEqual(len(code), 35, demo)
            self.assertLessEqual(max(map(len, lines)), 100, demo)

    def test_each_mistake_gets_the_message_that_it_shows(self):
        files = sorted((CONFIG / "mistakes").glob("*.yaml"))
        self.assertTrue(files)
        for file in files:
            text = file.read_text()
            shown = "".join(re.findall(r"^#   (.*\n)", text, re.MULTILINE))
            status = 1 if "while running" in text else 2
            self.write(file.name, text)
            for options, launcher in self.layouts():
                with self.subTest(file.name):
                    done = self.rondo("run", file.name, *options, status=status, launcher=launcher)
                    self.assertTrue(shown.startswith("rondo: "))
                    self.assertIn(shown, done.stderr)
