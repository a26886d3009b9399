"""Results in words. Text that came from outside is escaped, so that it can't steer a terminal."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lpath_stream.errors import UsageError
from lpath_stream.wording import count, percent, plain


def print_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False))


def print_result(result: dict[str, Any], in_words: Callable[[dict[str, Any]], str], as_json: bool) -> None:
    if as_json:
        print_json(result)
    else:
        print(in_words(result))


def check_file_destination(path: Path) -> None:
    """Before the work that would be lost."""
    if path.is_dir() or not path.absolute().parent.is_dir():
        raise UsageError(f"Can't write the file {str(path)!r}. Give --out a file name in a folder that exists.")


def incident_line(incident: dict[str, Any]) -> str:
    source = "" if incident["source"] is None else f" of {incident['source']}"
    reasons = "; ".join(reason["text"] for reason in incident["reasons"])
    what = f"INCIDENT {str(incident['state']).upper()} {incident['incident_id']}  {incident['kind']}{source}"
    return plain(f"{incident['timestamp'] or '-'}  {incident['id']}  {what}: {reasons}")


def alert_line(alert: dict[str, Any]) -> str:
    key = alert["key"]
    name = f"base64:{key['base64']}" if isinstance(key, dict) else key or "-"
    reasons = "; ".join(reason["text"] for reason in alert["reasons"])
    return plain(f"{alert['timestamp'] or '-'}  {alert['id']}  {name}  p={alert['p_value']:.2g}  {reasons}")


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
