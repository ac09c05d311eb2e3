"""Results that print as text in a terminal, and as HTML in a notebook."""

from __future__ import annotations

from abc import ABC, abstractmethod
from html import escape
from textwrap import fill

import pandas as pd

WIDTH = 100


class Printable(ABC):
    """A result that is shown as paragraphs and tables."""

    @abstractmethod
    def _parts(self) -> list[str | pd.DataFrame]: ...

    def __repr__(self) -> str:
        return "\n\n".join(
            fill(part, WIDTH) if isinstance(part, str) else part.to_string(float_format=_number, na_rep="-")
            for part in self._parts()
        )

    def _repr_html_(self) -> str:
        parts = (
            f"<p>{escape(part)}</p>"
            if isinstance(part, str)
            else part.to_html(float_format=_number, na_rep="-")
            for part in self._parts()
        )
        # The classes keep a notebook from reading "$5 to $10" as mathematics.
        return '<div class="tex2jax_ignore mathjax_ignore">{}</div>'.format("\n".join(parts))


def short_number(x: float) -> str:
    """Return three significant digits, or all of a number's whole part."""
    return f"{x:,.0f}" if abs(x) >= 100 else f"{x:.3g}"


def _number(x: float) -> str:
    return f"{x:.0f}" if float(x).is_integer() else f"{x:.3f}"
