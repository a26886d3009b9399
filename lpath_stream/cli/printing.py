"""Results in words. Text that came from outside is escaped, so that it can't steer a terminal."""

import json
from collections.abc import Callable
from typing import Any


def print_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False))


def print_result(result: dict[str, Any], in_words: Callable[[dict[str, Any]], str], as_json: bool) -> None:
    if as_json:
        print_json(result)
    else:
        print(in_words(result))


def plain(value: object) -> str:
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(value))


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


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


def replay_summary(result: dict[str, Any]) -> str:
    lines = [
        f"Replayed {count(sum(result['models'].values()), 'row')}: "
        f"{count(result['mismatches'], 'mismatch', 'mismatches')}. "
        f"The log holds {count(result['logged_alerts'], 'alert')}."
    ]
    if (rate := result["false_alarm_rate"]) is not None:
        lines.append(f"A false-alarm rate of {percent(rate)} would have raised {result['alerts']:,}.")
    lines += [
        f"Mismatch at {e['id']}: logged {e['logged']}, replayed {e['replayed']}" for e in result["mismatch_examples"]
    ]
    lines += [
        f"NOT VERIFIED: {count(rows, 'row')} of model {model_id}. Give that bundle, or a folder that holds it."
        for model_id, rows in result["unknown_models"].items()
    ]
    lines += [f"NOT VERIFIED: {damage['where']}: {damage['cause']}" for damage in result["damaged"]]
    return "\n".join(map(plain, lines))
