"""What replay found, in sentences."""

from lpath_stream.audit.findings import Findings
from lpath_stream.wording import count, percent


def replay_summary(found: Findings) -> list[str]:
    lines = [
        f"Replayed {count(found.models.total(), 'row')}: {count(found.mismatches, 'mismatch', 'mismatches')}. "
        f"The log holds {count(found.logged_alerts, 'alert')} and {count(found.dead_letters, 'dead letter')}."
    ]
    if found.is_extract:
        lines.append(
            f"{found.doubled:,} doubled. Give the whole archive to check for missing records, and its incidents."
        )
    else:
        unchecked = f"; {found.unchecked_incidents:,} could not be checked" if found.unchecked_incidents else ""
        lines.append(
            f"{found.missing:,} missing, {found.doubled:,} doubled. {count(found.incidents, 'incident message')}: "
            f"{count(found.incident_mismatches, 'mismatch', 'mismatches')}{unchecked}."
        )
    if found.false_alarm_rate is not None:
        lines.append(f"A false-alarm rate of {percent(found.false_alarm_rate)} would have raised {found.alerts:,}.")
    lines += [f"Mismatch at {e['id']}: logged {e['logged']}, replayed {e['replayed']}" for e in found.mismatch_examples]
    lines += [f"Missing: {' to '.join(dict.fromkeys(gap.values()))}" for gap in found.missing_examples]
    lines += [f"Doubled: {name}" for name in found.doubled_examples]
    lines += [
        f"At {e['id']}, the incident message '{e['kind']} {e['state']}' {e['fault']}." for e in found.incident_examples
    ]
    lines += [
        f"The log of this partition starts at {name}. Earlier records are not in it." for name in found.late_starts
    ]
    lines += [
        f"NOT VERIFIED: {count(rows, 'row')} of model {model_id}. Give that bundle, or a folder that holds it."
        for model_id, rows in found.unknown_models.items()
    ]
    return lines + [f"NOT VERIFIED: {damage['where']}: {damage['cause']}" for damage in found.damaged]
