"""The serial link to ntc's firmware harness, and a virtual board to run that firmware on."""
