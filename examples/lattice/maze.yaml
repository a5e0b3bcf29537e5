name: maze
input: {range: [-100, 100]}     # 121 observations, then 121 drives
layers:
  - name: lattice
    type: lattice
    grid: [11, 11]
    dt: 0.05
    rate: 0.5
    slow_rate: 0.06
    slow_ridge: 0.01
    chemical: {diffusion: 0.3, decay: 0.2, release: 0.6, threshold: 0.05}
    angles: {wait: 10, ramp: 20}
    outputs: [chemical, angles, weights]
