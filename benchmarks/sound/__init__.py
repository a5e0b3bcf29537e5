"""The log-mel encoder beside librosa and CMSIS-DSP."""
