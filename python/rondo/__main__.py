"""`python -m rondo` is the `rondo` command."""

from rondo._command import main

main()
