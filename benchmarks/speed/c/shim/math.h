/* CMSIS-DSP includes this. Its headers name one function, which its integer kernels do not call. */
float sqrtf(float);
