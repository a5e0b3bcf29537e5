# Written by ntc's `init` (ntc-init-9f4444e093609fd0). Once you edit it, ntc will not replace it.
format: 1
name: vowels                # the prefix of every name in the C library
model: vowels.nir
data: data.npz

precision:
  weights: 16               # bits: 8, 16 or 32

input:
  kind: analog              # as in the data; one of binary, signed, count, integer, analog
  range: [-11.1, 10.5]      # assumed: twice what the data shows; beyond it, a flag is set

framework: snntorch
reset: subtract_next        # the threshold is subtracted a step late
fire: ">"                   # how the membrane is compared with the threshold
multi_spike: false          # floor(v / threshold) spikes in one step
floor: none                 # the lowest membrane
nodes:
  "3":
    emit: spikes            # what the layer puts out
