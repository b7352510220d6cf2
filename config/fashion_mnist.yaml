# Trains a 784-256-128-10 classifier on Fashion-MNIST by SGD, data-parallel over CPU devices.
# docs/training.md explains the format, and how to change the layers, the optimiser or the data.
#
# Fashion-MNIST is by Han Xiao, Kashif Rasul and Roland Vollgraf (arXiv:1708.07747),
# (c) 2017 Zalando SE, under the MIT licence. Debian packages it as dataset-fashion-mnist.
params:
  ranks: 2
  epochs: 10
  steps: all         # or a number, to stop early
  seed: 1
  lr: 0.1
  batch: 128         # over all the ranks together
  algorithm: auto    # or ring, or direct
  data: /usr/share/datasets/fashion-mnist
  show_weights: 0    # 1 outputs them at the end

devices: {cpu: $ranks}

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

variables:
  - {name: w1, <<: &f32 {device: all, dtype: f32}, copies: replicated, shape: [784, 256]}
  - {name: w2, <<: *f32, copies: replicated, shape: [256, 128]}
  - {name: w3, <<: *f32, copies: replicated, shape: [128, 10]}
  - {name: b1, <<: *f32, copies: replicated, shape: [256], value: 0}
  - {name: b2, <<: *f32, copies: replicated, shape: [128], value: 0}
  - {name: b3, <<: *f32, copies: replicated, shape: [10], value: 0}

graphs:
  # Glorot-uniform weights, within sqrt(6 / (rows + columns)). Every rank takes rank 0's.
  initialise:
    nodes:
      - {name: r1, <<: &random {<<: *f32, op: RandomUniform, seed: $seed},
         shape: [784, 256], low: -0.07596, high: 0.07596}
      - {name: r2, <<: *random, shape: [256, 128], low: -0.125, high: 0.125}
      - {name: r3, <<: *random, shape: [128, 10], low: -0.20851, high: 0.20851}
      - {name: shared1, op: Broadcast, inputs: [r1]}
      - {name: shared2, op: Broadcast, inputs: [r2]}
      - {name: shared3, op: Broadcast, inputs: [r3]}
      - {name: w1, op: Assign, variable: w1, inputs: [shared1]}
      - {name: w2, op: Assign, variable: w2, inputs: [shared2]}
      - {name: w3, op: Assign, variable: w3, inputs: [shared3]}

  train:
    dataset: train
    metrics: {loss: loss}
    nodes:
      - &weights
        - {name: w1, op: Read, variable: w1}
        - {name: b1, op: Read, variable: b1}
        - {name: w2, op: Read, variable: w2}
        - {name: b2, op: Read, variable: b2}
        - {name: w3, op: Read, variable: w3}
        - {name: b3, op: Read, variable: b3}
      - &forward
        - {name: images, op: Batch, device: all, field: images}
        - {name: labels, op: Batch, device: all, field: labels}
        - {name: flat, op: Reshape, inputs: [images], shape: [-1, 784]}
        - {name: pixels, op: Cast, inputs: [flat], to: f32}
        - {name: 1/255, op: Constant, <<: *f32, value: 0.003921568627}
        - {name: x, op: Mul, inputs: [pixels, 1/255]}
        - {name: z1, op: Gemm, inputs: [x, w1, b1]}
        - {name: h1, op: Relu, inputs: [z1]}
        - {name: z2, op: Gemm, inputs: [h1, w2, b2]}
        - {name: h2, op: Relu, inputs: [z2]}
        - {name: logits, op: Gemm, inputs: [h2, w3, b3]}
      - {name: loss, op: SoftmaxCrossEntropy, inputs: [logits, labels]}

      # rate = lr * (1 - done^4), which holds up for most of the training and then falls to 0.
      - {name: done, op: Progress, <<: *f32}
      - {name: four, op: Constant, <<: *f32, value: 4}
      - {name: lr, op: Constant, <<: *f32, value: $lr}
      - {name: fall, op: Pow, inputs: [done, four]}
      - {name: cut, op: Mul, inputs: [lr, fall]}
      - {name: rate, op: Sub, inputs: [lr, cut]}

      # Weighting each row's loss by rate / rows scales every gradient. Their sums over the ranks
      # are then the updates themselves, however the rows are shared out.
      - {name: rows, op: BatchSize, <<: *f32}
      - {name: scale, op: Div, inputs: [rate, rows]}
      - {name: grad, op: Gradient, of: loss, by: [w1, b1, w2, b2, w3, b3], weight: scale}

      # Each all-reduce starts as soon as its own gradient is ready.
      - {name: sum_w3, <<: &sum_ranks {op: AllReduce, algorithm: $algorithm}, inputs: [grad:4]}
      - {name: sum_b3, <<: *sum_ranks, inputs: [grad:5]}
      - {name: sum_w2, <<: *sum_ranks, inputs: [grad:2]}
      - {name: sum_b2, <<: *sum_ranks, inputs: [grad:3]}
      - {name: sum_w1, <<: *sum_ranks, inputs: [grad:0]}
      - {name: sum_b1, <<: *sum_ranks, inputs: [grad:1]}

      - {name: new_w3, op: AssignSub, variable: w3, inputs: [sum_w3]}
      - {name: new_b3, op: AssignSub, variable: b3, inputs: [sum_b3]}
      - {name: new_w2, op: AssignSub, variable: w2, inputs: [sum_w2]}
      - {name: new_b2, op: AssignSub, variable: b2, inputs: [sum_b2]}
      - {name: new_w1, op: AssignSub, variable: w1, inputs: [sum_w1]}
      - {name: new_b1, op: AssignSub, variable: b1, inputs: [sum_b1]}

  test:
    dataset: test
    metrics: {accuracy: correct}
    nodes:
      - *weights
      - *forward
      - {name: guess, op: ArgMax, inputs: [logits], axis: 1, keepdims: false}
      - {name: truth, op: Cast, inputs: [labels], to: i64}
      - {name: correct, op: Equal, inputs: [guess, truth]}

  weights: {nodes: *weights, outputs: [w1, b1, w2, b2, w3, b3]}

run:
  - initialise
  - {in_turn: [train, test], epochs: $epochs, steps: $steps}
  - {graph: weights, repeat: $show_weights}
