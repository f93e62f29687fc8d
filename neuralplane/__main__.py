import sys

from neuralplane.cli import main

sys.exit(main())
