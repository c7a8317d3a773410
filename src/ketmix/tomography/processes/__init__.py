"""Process tomography: a channel is estimated as its Choi state."""
