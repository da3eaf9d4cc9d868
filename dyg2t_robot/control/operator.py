"""Questions to the person at the rig."""

from dyg2t_robot.errors import BadInput


def ask(question: str, otherwise: str = "") -> str:
    try:
        return input(f"{question} ").strip().lower()
    except EOFError:
        raise BadInput(f"this needs a person at a terminal{otherwise}") from None


def confirm(yes: bool) -> None:
    question = "Is the area clear, with the emergency stop in reach? [y/N]"
    if not yes and ask(question, "; for unattended moves, add --yes") not in ("y", "yes"):
        raise BadInput("not confirmed, so nothing moved")
