# Learns a, b and offset of the plant du/dt = -a (u - offset) + b I from noisy samples of u.
name: identify
data: data.csv
input:
  ranges: [[-8000, 8000], [-8000, 8000]]   # of u and I, each in its own unit

layers:
  - {name: plant, type: identify, dt: 0.01}   # seconds from one sample to the next
