/* CMSIS-DSP includes this, and its integer kernels use none of it. */
