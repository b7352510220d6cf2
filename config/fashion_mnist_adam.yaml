# The classifier of fashion_mnist.yaml, trained by Adam with the gradient clipped to a global norm.
# The layers are a table, so one more is an entry in each of its lists.
#
# Fashion-MNIST is by Han Xiao, Kashif Rasul and Roland Vollgraf (arXiv:1708.07747),
# (c) 2017 Zalando SE, under the MIT licence. Debian packages it as dataset-fashion-mnist.
params:
  ranks: 2
  epochs: 5
  steps: all         # or a number, to stop early
  seed: 1
  batch: 128
  lr: 0.001
  clip: 1            # the largest norm of all the gradients together
  data: /usr/share/datasets/fashion-mnist
  show_weights: 0    # 1 outputs them at the end

  layers:
    n: [1, 2, 3]
    input: [x, h1, h2]
    from: [784, 256, 128]
    to: [256, 128, 10]
  logits: z3

  # Each weight and bias, with its shape and its place among the gradients.
  trained:
    p: &names [{for: $layers, each: [w<n>, b<n>]}]
    shape: [{for: $layers, each: [[<from>, <to>], [<to>]]}]
    i: index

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

# With each goes Adam's running mean of its gradient, and of that squared.
variables:
  - for: $trained
    each:
      for: {name: [<p>, m_<p>, v_<p>]}
      each: {name: <name>, <<: &f32 {device: all, dtype: f32}, shape: <shape>, value: 0,
             copies: replicated}

graphs:
  initialise:
    nodes:
      - for: $layers
        each:
          - {name: r<n>, op: RandomNormal, device: cpu:0, seed: $seed, shape: [<from>, <to>], scale: 0.05}
          - {name: w<n>, op: Assign, variable: w<n>, inputs: [r<n>]}

  train:
    dataset: train
    metrics: {loss: loss}
    nodes:
      - &weights [{for: $trained, each: {name: <p>, op: Read, variable: <p>}}]
      - &forward
        - {name: images, op: Batch, device: all, field: images}
        - {name: labels, op: Batch, device: all, field: labels}
        - {name: flat, op: Reshape, inputs: [images], shape: [-1, 784]}
        - {name: pixels, op: Cast, inputs: [flat], to: f32}
        - {name: white, op: Constant, <<: *f32, value: 255}
        - {name: x, op: Div, inputs: [pixels, white]}
        - for: $layers
          each:
            - {name: z<n>, op: Gemm, inputs: [<input>, w<n>, b<n>]}
            - {name: h<n>, op: Relu, inputs: [z<n>]}
      - {name: loss, op: SoftmaxCrossEntropy, inputs: [$logits, labels]}

      - for:
          name: [one, lr, clip, beta1, beta2, rest1, rest2, epsilon]
          value: [1, $lr, $clip, 0.9, 0.999, 0.1, 0.001, 1e-8]
        each: {name: <name>, op: Constant, <<: *f32, value: <value>}

      # The gradients of the mean loss over all the ranks, and the factor that clips their norm.
      - {name: rows, op: BatchSize, <<: *f32}
      - {name: share, op: Div, inputs: [one, rows]}
      - {name: grad, op: Gradient, of: loss, by: *names, weight: share}
      - for: $trained
        each:
          - {name: sum_<p>, op: AllReduce, inputs: [grad:<i>]}
          - {name: flat_<p>, op: Reshape, inputs: [sum_<p>], shape: [1, -1]}
          - {name: dot_<p>, op: Gemm, inputs: [flat_<p>, flat_<p>], transB: true}
      - {name: dots, op: Concat, axis: 0, inputs: [{for: $trained, each: dot_<p>}]}
      - {name: total, op: ReduceSum, inputs: [dots], keepdims: false}
      - {name: norm, op: Sqrt, inputs: [total]}
      - {name: larger, op: Max, inputs: [norm, clip]}
      - {name: factor, op: Div, inputs: [clip, larger]}

      # rate = lr * sqrt(1 - beta2^t) / (1 - beta1^t), since both means start from zero.
      - {name: step, op: Step, <<: *f32}
      - {name: t, op: Add, inputs: [step, one]}
      - for: {k: [1, 2]}
        each:
          - {name: power<k>, op: Pow, inputs: [beta<k>, t]}
          - {name: filled<k>, op: Sub, inputs: [one, power<k>]}
      - {name: root, op: Sqrt, inputs: [filled2]}
      - {name: correction, op: Div, inputs: [root, filled1]}
      - {name: rate, op: Mul, inputs: [lr, correction]}

      - for: $trained
        each:
          - {name: g_<p>, op: Mul, inputs: [sum_<p>, factor]}
          - {name: gg_<p>, op: Mul, inputs: [g_<p>, g_<p>]}
          - for: {mean: [m_<p>, v_<p>], of: [g_<p>, gg_<p>], rest: [rest1, rest2]}
            each:
              - {name: old_<mean>, op: Read, variable: <mean>}
              - {name: gap_<mean>, op: Sub, inputs: [<of>, old_<mean>]}
              - {name: move_<mean>, op: Mul, inputs: [gap_<mean>, <rest>]}
              - {name: <mean>, op: AssignAdd, variable: <mean>, inputs: [move_<mean>]}
          - {name: spread_<p>, op: Sqrt, inputs: [v_<p>]}
          - {name: safe_<p>, op: Add, inputs: [spread_<p>, epsilon]}
          - {name: way_<p>, op: Div, inputs: [m_<p>, safe_<p>]}
          - {name: change_<p>, op: Mul, inputs: [way_<p>, rate]}
          - {name: new_<p>, op: AssignSub, variable: <p>, inputs: [change_<p>]}

  test:
    dataset: test
    metrics: {accuracy: correct}
    nodes:
      - *weights
      - *forward
      - {name: guess, op: ArgMax, inputs: [$logits], axis: 1, keepdims: false}
      - {name: truth, op: Cast, inputs: [labels], to: i64}
      - {name: correct, op: Equal, inputs: [guess, truth]}

  weights: {nodes: *weights, outputs: *names}

run:
  - initialise
  - {in_turn: [train, test], epochs: $epochs, steps: $steps}
  - {graph: weights, repeat: $show_weights}
