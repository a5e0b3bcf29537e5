"""The checks of each link: framework == float ~~ integer == C on the host == firmware."""
