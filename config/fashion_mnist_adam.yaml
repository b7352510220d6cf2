# The classifier of fashion_mnist.yaml, trained by Adam with the gradient clipped to a global norm.
# The data sets, the devices and the other params come from that file.
include: fashion_mnist.yaml

# `clip` is the largest norm of all the gradients together.
params: {epochs: 5, lr: 0.001, clip: 1}

graphs:
  train:
    dataset: train
    metrics: {loss: loss}
    nodes:
      - h1: relu(dense(flatten(images) * (1 / 255), 256, weight=w1, bias=b1))
      - h2: relu(dense(h1, 128, weight=w2, bias=b2))
      - loss: cross_entropy(dense(h2, 10, weight=w3, bias=b3), labels)
      - {minimize: loss, optimizer: adam, rate: $lr, clip_norm: $clip, algorithm: $algorithm}
