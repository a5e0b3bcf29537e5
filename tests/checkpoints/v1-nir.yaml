model: ../models/snntorch_imu_rleaky_zero/model.nir
data: ../models/snntorch_imu_rleaky_zero/data.npz
framework: snntorch
layers:
  - {name: head, type: readout, classes: 4, synapses: plain}
