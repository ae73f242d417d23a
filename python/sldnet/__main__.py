import sys

from sldnet.cli import main

sys.exit(main())
