"""What both halves share: states, ensembles, channels, measurements and linear algebra."""
