import sys

from thinktree.cli import main

sys.exit(main())
