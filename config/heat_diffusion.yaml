# Heat spreads through a plate that is warmed evenly and has its edges held at 0, until nothing
# changes. Each rank has a band of rows, and at each step swaps its outer rows with its neighbours.
params:
  ranks: 3
  rows: 20           # at least one a rank; the ranks need not divide it
  columns: 12
  heating: 0.01      # what each cell gains in a step
  tolerance: 1e-9    # for the largest change
  most_steps: 100000

devices: {cpu: $ranks}

variables:
  - {name: band, <<: &f64 {device: all, dtype: f64}, copies: per_rank, value: 0, reshapable: true}

graphs:
  start:
    nodes:
      - {name: plate, op: Constant, <<: *f64, shape: [$rows, $columns], value: 0}
      - {name: band, op: Shard, inputs: [plate]}
      - {name: set, op: Assign, variable: band, inputs: [band], validate_shape: false}

  step:
    nodes:
      - {name: band, op: Read, variable: band}

      # The halos. Past the first and the last rank, Shift gives zeros, which are the plate's edge.
      - {name: top, op: Slice, inputs: [band], starts: [0], ends: [1]}
      - {name: bottom, op: Slice, inputs: [band], starts: [-1], ends: [$rows]}
      - {name: above, op: Shift, inputs: [bottom], offset: 1, wrap: false}
      - {name: below, op: Shift, inputs: [top], offset: -1, wrap: false}
      - {name: tall, op: Concat, axis: 0, inputs: [above, band, below]}

      - {name: column, op: Slice, inputs: [band], axes: [1], starts: [0], ends: [1]}
      - {name: edge, op: Sub, inputs: [column, column]}
      - {name: wide, op: Concat, axis: 1, inputs: [edge, band, edge]}

      # Each cell becomes the mean of its four neighbours, and is warmed.
      - for: {padded: [tall, wide], axis: [0, 1]}
        each:
          - {name: before<axis>, op: Slice, inputs: [<padded>], axes: [<axis>], starts: [0], ends: [-2]}
          - {name: after<axis>, op: Slice, inputs: [<padded>], axes: [<axis>], starts: [2], ends: [1e9]}
          - {name: pair<axis>, op: Add, inputs: [before<axis>, after<axis>]}
      - for: {name: [quarter, heating, tolerance], value: [0.25, $heating, $tolerance]}
        each: {name: <name>, op: Constant, <<: *f64, value: <value>}
      - {name: around, op: Add, inputs: [pair0, pair1]}
      - {name: mean, op: Mul, inputs: [around, quarter]}
      - {name: next, op: Add, inputs: [mean, heating]}
      - {name: set, op: Assign, variable: band, inputs: [next]}

      # The plate only warms, so no change is negative.
      - {name: changes, op: Sub, inputs: [next, band]}
      - {name: own_change, op: ReduceMax, inputs: [changes], keepdims: false}
      - {name: change, op: AllReduce, inputs: [own_change], reduce: max}
      - {name: done, op: Less, inputs: [change, tolerance]}
      - {name: last, op: Step}
    outputs: [last]

  result:
    nodes:
      - {name: band, op: Read, variable: band}
      - {name: plate, op: AllGather, inputs: [band]}
    outputs: [plate@cpu:0]

run: [start, {graph: step, repeat: $most_steps, until: done}, result]
