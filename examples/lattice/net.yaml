name: sheet
data: data.npz
input: {range: [-100, 100]}     # 49 observations, then 49 drives
layers:
  - name: lattice
    type: lattice
    grid: [7, 7]                # or `edges:` and `positions:`
    relief: 0.25
    dt: 0.01
    rate: 3                     # of the window and the fast estimator
    slow_rate: 0.4              # of the estimator behind the weights
    slow_ridge: 0.01            # only the corners are driven, which leaves many weights open
    chemical: {wind: [0.45, 0.15, 0]}
    outputs: [target, prediction, chemical, angles, weights]
