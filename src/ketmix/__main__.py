"""`python -m ketmix`."""

from ketmix.cli import main

main()
