name: speakers
model: vowels.nir
framework: snntorch
reset: subtract_next
data: data.npz

layers:                     # these follow the trained model
  - name: head
    type: readout
    from: 1.lif             # the recurrent layer
    classes: 9
    synapses: consolidated
    states: 4
    bits: 8
    rate: 0.5
