import sys

from lpath_stream.cli.main import main

sys.exit(main())
