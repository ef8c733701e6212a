import sys

from sct_ros.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
