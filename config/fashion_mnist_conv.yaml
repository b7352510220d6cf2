# Trains a small convolutional network on Fashion-MNIST by Adam, data-parallel over CPU devices.
#
# Fashion-MNIST is by Han Xiao, Kashif Rasul and Roland Vollgraf (arXiv:1708.07747),
# (c) 2017 Zalando SE, under the MIT licence. Debian packages it as dataset-fashion-mnist.

# `steps` may be a number, to stop early. `batch` is over all the ranks together.
params: {ranks: 2, epochs: 5, steps: all, seed: 1, lr: 0.006, batch: 128,
         data: /usr/share/datasets/fashion-mnist}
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
        - x: reshape(images / 255, [-1, 1, 28, 28])
        - c1: max_pool(relu(conv(x, 8, 3)), 2)
        - c2: max_pool(relu(conv(c1, 16, 3)), 2)
        - h: relu(dense(flatten(c2), 128))
        - logits: dense(h, 10)
      - loss: cross_entropy(logits, labels)
      - {minimize: loss, optimizer: adam, rate: $lr, schedule: cosine}
  test: {dataset: test, nodes: *model, metrics: {accuracy: arg_max(logits) == labels}}

run:
  - {in_turn: [train, test], epochs: $epochs, steps: $steps}
