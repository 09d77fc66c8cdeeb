"""An answer as a badge."""

from dtypematrix.answers import Answer
from dtypematrix.statuses import MEANINGS, WORKING, AnswerStatus
from dtypematrix.wording import with_serious_caveats
from dtypematrix_server.web.rendering import templates

_COLOURS: dict[AnswerStatus, str] = {
    "supported": "#1f7a45",
    "partial": "#946500",
    "fallback": "#0b7285",
    "incorrect": "#c4302b",
    "crash": "#7d2fa8",
    "varies": "#2457b0",
    "unsupported": "#59636f",
    "unknown": "#6b7480",
}
_SERIOUS_CAVEAT_COLOUR = "#b4480a"


def badge_of(answer: Answer) -> str:
    colour = _COLOURS[answer.status]
    if answer.serious_caveats and answer.status in WORKING:
        colour = _SERIOUS_CAVEAT_COLOUR
    return templates.get_template("badge.svg").render(
        label=" ".join(filter(None, [answer.op, answer.dtype, answer.device])),
        symbol=MEANINGS[answer.status].symbol,
        status=with_serious_caveats(answer.status, answer.serious_caveats),
        colour=colour,
    )
