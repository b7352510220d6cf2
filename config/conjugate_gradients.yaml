# Solves A x = b by conjugate gradients, where A[i][j] = 1 / (1 + |i - j|) and b[i] = 1.
# Each rank has some rows of A, x and the residual r. All have the whole direction p.
params:
  ranks: 3
  size: 200          # the ranks need not divide it
  tolerance: 1e-10   # for the norm of r
  most_steps: 1000

devices: {cpu: $ranks}

variables:
  - for: {name: [A, x, r, p, rr], copies: [per_rank, per_rank, per_rank, replicated, replicated]}
    each: {name: <name>, <<: &f64 {device: all, dtype: f64}, copies: <copies>, value: 0,
           reshapable: true}

graphs:
  start:
    nodes:
      - {name: one, op: Constant, <<: *f64, value: 1}
      - {name: columns, op: Range, <<: *f64, start: 0, limit: $size, delta: 1}
      - {name: own, op: Shard, inputs: [columns]}
      - {name: rows, op: Unsqueeze, inputs: [own], axes: [1]}
      - {name: offsets, op: Sub, inputs: [rows, columns]}
      - {name: distances, op: Abs, inputs: [offsets]}
      - {name: divisors, op: Add, inputs: [one, distances]}
      - {name: A, op: Div, inputs: [one, divisors]}
      - {name: p, op: Constant, <<: *f64, shape: [$size], value: 1}
      - {name: r, op: Shard, inputs: [p]}
      - {name: x, op: Sub, inputs: [r, r]}
      - {name: rr, op: MatMul, inputs: [p, p]}
      - for: {name: [A, x, r, p, rr]}
        each: {name: set_<name>, op: Assign, variable: <name>, inputs: [<name>], validate_shape: false}

  step:
    nodes:
      - {for: {name: [A, p, rr]}, each: {name: <name>, op: Read, variable: <name>}}
      - {name: own_p, op: Shard, inputs: [p]}
      - {name: Ap, op: MatMul, inputs: [A, p]}
      - {name: own_pAp, op: MatMul, inputs: [own_p, Ap]}
      - {name: pAp, op: AllReduce, inputs: [own_pAp]}
      - {name: alpha, op: Div, inputs: [rr, pAp]}
      - {name: dx, op: Mul, inputs: [alpha, own_p]}
      - {name: dr, op: Mul, inputs: [alpha, Ap]}
      - {name: x, op: AssignAdd, variable: x, inputs: [dx]}
      - {name: r, op: AssignSub, variable: r, inputs: [dr]}

      - {name: own_rr, op: MatMul, inputs: [r, r]}
      - {name: new_rr, op: AllReduce, inputs: [own_rr]}
      - {name: beta, op: Div, inputs: [new_rr, rr]}
      - {name: kept, op: Mul, inputs: [beta, own_p]}
      - {name: new_own_p, op: Add, inputs: [r, kept]}
      - {name: new_p, op: AllGather, inputs: [new_own_p]}
      - {name: set_p, op: Assign, variable: p, inputs: [new_p]}
      - {name: set_rr, op: Assign, variable: rr, inputs: [new_rr]}

      - {name: residual, op: Sqrt, inputs: [new_rr]}
      - {name: tolerance, op: Constant, <<: *f64, value: $tolerance}
      - {name: done, op: Less, inputs: [residual, tolerance]}
      - {name: last, op: Step}
    outputs: [last, residual@cpu:0]

  result:
    nodes:
      - {name: own_x, op: Read, variable: x}
      - {name: x, op: AllGather, inputs: [own_x]}
    outputs: [x@cpu:0]

run: [start, {graph: step, repeat: $most_steps, until: done}, result]
