# Each of two devices adds ten times its own b to a, with the plug-in's op; then they sum.
op_versions: {ScaledAdd: 1}
devices: {cpu: 2}
nodes:
  - {name: a, op: Constant, dtype: f32, value: [1, 2, 3]}
  - {name: b, op: Constant, device: all, dtype: f32, values: [[4, 5, 6], [7, 8, 9]]}
  - {name: scaled, op: ScaledAdd, inputs: [a, b], scale: 10}
  - {name: total, op: AllReduce, inputs: [scaled]}
outputs: [total]
