# Trains a 784-256-128-10 classifier on Fashion-MNIST by SGD, data-parallel over CPU devices.
# docs/training.md explains it, and how to change the layers, the optimiser or the data.
#
# Fashion-MNIST is by Han Xiao, Kashif Rasul and Roland Vollgraf (arXiv:1708.07747),
# (c) 2017 Zalando SE, under the MIT licence. Debian packages it as dataset-fashion-mnist.

# `steps` may be a number, to stop early. `batch` is over all the ranks together. `algorithm` may
# be ring or direct. `show_weights: 1` outputs the weights at the end.
params: {ranks: 2, epochs: 10, steps: all, seed: 1, lr: 0.1, batch: 128, algorithm: auto,
         data: /usr/share/datasets/fashion-mnist, show_weights: 0}
devices: {cpu: $ranks}
seed: $seed

datasets:
  train:
    folder: $data
    batch: $batch
    shuffle_seed: $seed
    fields:
      images: {file: train-images-idx3-ubyte.gz, dtype: u8, shape: [28, 28]}
      labels: {file: train-labels-idx1-ubyte.gz, dtype: u8, classes: 10}
  test:
    folder: $data
    batch: 500
    fields:
      images: {file: t10k-images-idx3-ubyte.gz, dtype: u8, shape: [28, 28]}
      labels: {file: t10k-labels-idx1-ubyte.gz, dtype: u8, classes: 10}

graphs:
  train:
    dataset: train
    metrics: {loss: loss}
    nodes:
      - &model
        - h1: relu(dense(flatten(images) * (1 / 255), 256, weight=w1, bias=b1))
        - h2: relu(dense(h1, 128, weight=w2, bias=b2))
        - logits: dense(h2, 10, weight=w3, bias=b3)
      - loss: cross_entropy(logits, labels)
      # The rate holds up for most of the training, and then falls to 0.
      - {minimize: loss, optimizer: sgd, rate: $lr * (1 - progress() ** 4), algorithm: $algorithm}
  test: {dataset: test, nodes: *model, metrics: {accuracy: arg_max(logits) == labels}}
  weights: {nodes: [], outputs: [w1, b1, w2, b2, w3, b3]}

run:
  - {in_turn: [train, test], epochs: $epochs, steps: $steps}
  - {graph: weights, repeat: $show_weights}
