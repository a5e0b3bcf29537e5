model: ../models/snntorch_imu_rleaky_zero/model.nir
data: ../models/snntorch_imu_rleaky_zero/data.npz
framework: snntorch
layers:
  - {name: raw, type: classifier, from: input, classes: 4}
  - {name: head, type: classifier, from: 1.lif, classes: 4, axes: 5}
