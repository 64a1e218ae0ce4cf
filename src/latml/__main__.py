"""`python -m latml` is the `latml` command."""

from latml.cli import main

if __name__ == "__main__":
    main()
