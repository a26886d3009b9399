"""Holds one group of statistics in each file. A profile that names the file uses its `GROUP`."""

import pkgutil


def group_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__)]
