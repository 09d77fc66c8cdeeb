"""A draft of a report for a framework's makers. We send it nowhere."""

from dtypematrix.faults.fault import Example, LinkedNote
from dtypematrix.reports import markdown
from dtypematrix.reports.wording import some_of

_MOST_NAMED = 12


def draft_of(
    title: str,
    framework: str,
    example: Example,
    releases: str,
    ops: list[str],
    dtypes: list[str],
    notes: list[LinkedNote],
) -> str:
    """What a report says goes inside fences, where it stays text."""
    if example.script:
        script = markdown.fenced(example.script.rstrip(), "python")
    else:
        script = f"Put here the script that this command prints:\n\n{markdown.fenced(example.command, 'sh')}"
    facts = {
        "Expected": example.expected,
        "Observed": example.observed or example.reason,
        "Input": example.input,
        "Against": example.reference,
        "Version": f"{framework} {example.version}",
        "Device": f"{example.device_name} ({example.device})",
        "Not on": some_of(example.not_on, _MOST_NAMED),
        "Releases": releases,
        "Ops": some_of(ops, _MOST_NAMED),
        "Dtypes": some_of(dtypes, _MOST_NAMED),
        "See also": " ".join(each.url for each in notes),
    }
    lines = "\n".join(f"{name + ':':<10}{fact}" for name, fact in facts.items() if fact)
    return "\n\n".join([f"# {markdown.as_typed(title)}", script, markdown.fenced(lines, "text")]) + "\n"
