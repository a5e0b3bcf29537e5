"""The page of `ntc report`: what it adds to the findings of the other commands, and how it is drawn."""
