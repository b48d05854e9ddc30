"""Tells whether a server cut an input to fit its context window, which Ollama does without a word.

Such a server cuts every long input to one length, the window or about half of it, and reports that length as
`prompt_tokens`. So an input that is sent again with padding, and does not count for more, has met the window.
"""

from dataclasses import dataclass

from rowcall.enrich.providers.interface import Usage

_SHORTEST_CUT = 250
_MOST_CHARACTERS_A_TOKEN = 6


def may_be_truncated(text: str, usage: Usage, *, is_ollama: bool) -> bool:
    """A proxy can hide that it is Ollama. Then the count must be too low for the text, or that of a usual window."""
    is_too_low = usage.prompt * _MOST_CHARACTERS_A_TOKEN < len(text)
    is_round = (usage.prompt + 1) % 1024 < 8
    return usage.prompt >= _SHORTEST_CUT and (is_ollama or is_too_low or is_round)


@dataclass
class ContextWindow:
    """What padded calls have shown of one server's window. A few of them settle it for a whole run."""

    holds: int = 0
    """It holds at least so many tokens."""
    cuts_to: int | None = None
    refuses: bool = False
    """The server answers a long input with an error, and so cuts none."""

    def fits(self, usage: Usage) -> bool | None:
        """Whether the model saw the whole input until the end of its answer. None when a padded call must tell."""
        if usage.prompt == self.cuts_to:
            return False
        is_uncut = self.cuts_to is not None or 2 * usage.prompt < self.holds
        return True if self.refuses or (is_uncut and usage.prompt + usage.completion <= self.holds) else None

    def padding(self, usage: Usage) -> int:
        """In tokens: enough to overflow a window that has cut this input, or else as many as the answer took."""
        return 2 * (usage.prompt + usage.completion) if self.cuts_to is None else max(usage.completion, 1)

    def learn(self, usage: Usage, padded: int) -> bool | None:
        """As `fits`, once the server has counted `padded` tokens for the input with its padding."""
        if padded == self.cuts_to:
            return False
        if self.cuts_to is None and padded < usage.prompt + self.padding(usage) / 2:
            self.cuts_to = padded
        self.holds = max(self.holds, padded)
        return self.fits(usage)
