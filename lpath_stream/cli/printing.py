"""Prints results as text or JSON. Untrusted text is escaped, so that it can't control a terminal."""

import json
from collections.abc import Callable
from typing import Any

from lpath_stream.common.wording import count, percent, plain


def print_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False))


def print_either(fields: Any, text: object, as_json: bool) -> None:
    if as_json:
        print_json(fields)
    else:
        print(text)


def print_result(result: dict[str, Any], in_words: Callable[[dict[str, Any]], str], as_json: bool) -> None:
    if as_json:
        print_json(result)
    else:
        print(in_words(result))


def evaluation_summary(result: dict[str, Any]) -> str:
    width = max(len(plain(name)) for name in ["set", *result["ood"]])
    lines = [
        f"False alarms: {percent(result['false_alarm_rate'])} of {count(result['normal_images'], 'normal image')} "
        f"(set: {percent(result['false_alarm_rate_set'])})",
        "",
        f"{'set':<{width}}   images  AUROC  caught  caught at 1% false alarms",
    ]
    for name, row in result["ood"].items():
        figures = f"{row['images']:>7,}  {row['auroc']:.3f}  {row['caught']:>6.1%}  {row['tpr_at_1pct_fpr']:>6.1%}"
        lines.append(f"{plain(name):<{width}}  {figures}")
    return "\n".join(lines)
