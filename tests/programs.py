"""Programs that some tests need besides Python's packages."""

import os
import shutil

import pytest


def program(*names):
    if path := next(filter(None, map(shutil.which, names)), None):
        return path
    return (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {names[0]}")
