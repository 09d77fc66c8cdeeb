"""Phrases that the command line, the plugin and the dashboard share."""


def counted(count: int, noun: str) -> str:
    """1 run, or 1,200 runs."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def with_serious_caveats(text: str, count: int) -> str:
    """A status, or a phrase about one, followed by its number of serious caveats if it has any."""
    if count:
        return f"{text}, with {counted(count, 'serious caveat')}"
    return text


def plainest_call_sentence(works: bool | None) -> str | None:
    if works is None:
        return None
    if works:
        return "The plainest call works, and some other forms or options are refused."
    return "The plainest call is refused, and only some other forms or options work."
