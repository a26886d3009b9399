"""`doctor`."""

from dataclasses import asdict

import lpath_stream as api
from lpath_stream.cli.printing import print_json
from lpath_stream.cli.settings.precedence import Settings
from lpath_stream.worker.settings import WORKER


def doctor(settings: Settings) -> int:
    from lpath_stream.cli.commands.model import use_threads

    use_threads(settings.threads or 1)  # a worker may be running beside it
    diagnosis = api.doctor(settings.bundle, **settings.keywords(WORKER))
    print_json({"passed": diagnosis.passed, **asdict(diagnosis)}) if settings.json else print(diagnosis)
    return 0 if diagnosis.passed else 1
