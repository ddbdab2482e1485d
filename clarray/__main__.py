import sys

from clarray._cli import main

sys.exit(main())
