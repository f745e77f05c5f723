"""`python -m multiverse` is the `multiverse` command."""

from multiverse.cli import main

if __name__ == "__main__":
    main()
