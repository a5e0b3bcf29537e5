"""What a model has learned, as bytes that outlive the firmware and the compiler. See docs/checkpoints.md."""
