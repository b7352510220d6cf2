# y = relu(x w1) w2, with the hidden units shared out over the devices. The graph is written for one
# device. `split` gives each device some columns of w1 and the same rows of w2, and Rondo adds the one
# all-reduce that this needs; `rondo graph` shows it.
params:
  ranks: 3
  batch: 4
  width: 16
  hidden: 50         # the ranks need not divide it
  seed: 1
  show: [difference] # or any of x, w1, w2 and y

devices: {cpu: $ranks}
seed: $seed

variables:
  - {name: w1, dtype: f32, shape: [$width, $hidden], split: 1}
  - {name: w2, dtype: f32, shape: [$hidden, $width], split: 0}

nodes:
  - x: random_normal([$batch, $width])
  - whole1: random_normal([$width, $hidden], scale=0.2)
  - whole2: random_normal([$hidden, $width], scale=0.2)
  - w1: assign(w1, whole1)
  - w2: assign(w2, whole2)
  - y: relu(x @ w1) @ w2

  # The same with nothing split. Sums are rounded in another order, so the two differ a little.
  - difference: max(abs(y - relu(x @ whole1) @ whole2))

outputs: $show
