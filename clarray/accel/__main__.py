import sys

from clarray.accel.command import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:], "python -m clarray.accel"))
